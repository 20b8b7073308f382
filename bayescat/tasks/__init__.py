"""Experiments to simulate. Each has its paper's design as the default."""

from bayescat.tasks.bandit import BanditTask
from bayescat.tasks.base import Layout, Task
from bayescat.tasks.category import CategoryTask
from bayescat.tasks.decks import DeckTask, IowaTask
from bayescat.tasks.dimensions import DimensionsTask
from bayescat.tasks.gaze import GazeTask
from bayescat.tasks.go_no_go import GoNoGoTask
from bayescat.tasks.scene import SceneTask
from bayescat.tasks.selection import SelectionTask
from bayescat.tasks.set_size import SetSizeTask
from bayescat.tasks.two_step import TwoStepTask

__all__ = [
    "BanditTask",
    "CategoryTask",
    "DeckTask",
    "DimensionsTask",
    "GazeTask",
    "GoNoGoTask",
    "IowaTask",
    "Layout",
    "SceneTask",
    "SelectionTask",
    "SetSizeTask",
    "Task",
    "TwoStepTask",
]
