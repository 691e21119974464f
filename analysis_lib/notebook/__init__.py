"""What the notebooks share: checked parameters, saved results, computed prose and sliders."""

from analysis_lib.notebook.display import explore, is_live, say
from analysis_lib.notebook.run import start

__all__ = ["explore", "is_live", "say", "start"]
