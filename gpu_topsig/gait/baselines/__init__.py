"""Methods without topology, for comparison. They are the matchers of a store of masks, with the default first."""

from gpu_topsig.gait.baselines.energy import EnergyImage, LearnedEnergyImage
from gpu_topsig.gait.baselines.stances import StanceHmm
from gpu_topsig.gait.baselines.subsequences import SubsequenceSvm

MATCHERS = (EnergyImage, LearnedEnergyImage, SubsequenceSvm, StanceHmm)
