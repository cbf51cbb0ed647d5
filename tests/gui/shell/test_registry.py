import subprocess
import sys

import pytest

from spheroid.gui.render.scene import Scene
from spheroid.gui.shell import registry
from spheroid.gui.shell.feature import Feature, load_features
from spheroid.gui.shell.projects.stored import Stored
from spheroid.gui.shell.workspace import Workspace


def test_every_feature_loads():
    assert [type(each) for each in load_features()] == [Feature] * len(registry.FEATURES)


@pytest.mark.parametrize("kind", registry.DOCUMENT_KINDS)
def test_each_kind_names_its_three_classes(kind):
    stored, scene, workspace = map(registry.load, registry.DOCUMENT_KINDS[kind])
    assert issubclass(stored, Stored)
    assert stored.model_fields["kind"].default == kind
    assert issubclass(scene, Scene)
    assert issubclass(workspace, Workspace)


def test_stored_forms_and_scenes_load_without_qt():
    code = """
import sys
from spheroid.gui.shell import registry
for kind in registry.DOCUMENT_KINDS.values():
    registry.load(kind.stored), registry.load(kind.scene)
print(*(name for name in sys.modules if name.startswith("PyQt6")), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b""
