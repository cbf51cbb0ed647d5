"""What the playground keeps in a project. These fields are the file format."""

from typing import Literal, Self

from spheroid.core.progress import Progress, sub_progress
from spheroid.gui.cloud.playground import tasks
from spheroid.gui.cloud.playground.document import (
    GeneratorOptions,
    Overlays,
    PlaygroundDocument,
    PlaygroundState,
)
from spheroid.gui.cloud.stored import VERSION_1_SHAPES, StoredFitted
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source
from spheroid.gui.shell.projects.stored import StoredRecord


class StoredGeneratorOptions(StoredRecord):
    shape: str = "ellipsoid"
    noise: float = 0.03
    noise_model: str = "round"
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
    """The playground's options. Its points and fits are generated again from them."""

    kind: Literal["playground"] = "playground"
    recipe: StoredGeneratorOptions = StoredGeneratorOptions()
    overlays: StoredOverlays = StoredOverlays()
    followed: Literal["surface", "template"] = "surface"

    @property
    def version(self) -> int:
        return 1 if self.recipe.shape in VERSION_1_SHAPES and self.recipe.noise_model == "round" else 2

    @classmethod
    def of(cls, document: PlaygroundDocument) -> Self:
        own = {
            "recipe": StoredGeneratorOptions.of(document.state.options),
            "overlays": StoredOverlays.of(document.state.overlays),
            "followed": document.followed,
        }
        return cls.model_validate(cls.view_fields(document) | own)

    def restore(self, source: Source, store: Store, progress: Progress) -> PlaygroundDocument:
        options, display = GeneratorOptions(**dict(self.recipe)), self.display.as_display()
        comparison = tasks.start_comparison(options, store, sub_progress(progress, 0, 0.2))
        comparison = tasks.finish_comparison(comparison, store, sub_progress(progress, 0.2, 1))
        state = PlaygroundState(options, Overlays(**dict(self.overlays)), display=display)
        document = PlaygroundDocument(source, comparison, state)
        document.follow(self.followed)
        self.restore_view(document)
        return document
