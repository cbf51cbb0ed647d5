"""What the playground keeps in a project. These fields are the file format."""

from typing import Literal, Self

from spheroid.core.progress import Progress, portion
from spheroid.gui.cloud.document.fitted import CloudDisplay
from spheroid.gui.cloud.playground import tasks
from spheroid.gui.cloud.playground.document import Overlays, PlaygroundDocument, PlaygroundState, Recipe
from spheroid.gui.cloud.stored import StoredFitted, StoredRecord
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source


class StoredRecipe(StoredRecord):
    shape: str = "ellipsoid"
    noise: float = 0.03
    outlier_share: float = 0.4
    coverage: float = 1.0
    count: int = 1500
    axis_ratio: int = 2
    clumped: bool = False
    seed: int = 0


class StoredOverlays(StoredRecord):
    truth: bool = True
    surface: bool = True
    template: bool = True
    least_squares: bool = True


class StoredPlayground(StoredFitted):
    """Its points and fits are made again from the recipe."""

    kind: Literal["playground"] = "playground"
    recipe: StoredRecipe = StoredRecipe()
    overlays: StoredOverlays = StoredOverlays()
    followed: Literal["surface", "template"] = "surface"

    @classmethod
    def of(cls, document: PlaygroundDocument) -> Self:
        recipe, overlays = StoredRecipe.of(document.state.recipe), StoredOverlays.of(document.state.overlays)
        own = {"recipe": recipe, "overlays": overlays, "followed": document.followed}
        return cls.model_validate(cls.shared(document) | own)

    def restore(self, source: Source, store: Store, progress: Progress) -> PlaygroundDocument:
        recipe, display = Recipe(**dict(self.recipe)), CloudDisplay(**dict(self.display))
        trial = tasks.start_trial(recipe, store, portion(progress, 0, 0.2))
        trial = tasks.finish_trial(trial, store, portion(progress, 0.2, 1))
        state = PlaygroundState(recipe, Overlays(**dict(self.overlays)), display=display)
        document = PlaygroundDocument(source, trial, state)
        document.follow(self.followed)
        self.restore_view(document)
        return document
