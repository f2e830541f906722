"""Methods without topology, for comparison. They are the matchers of a store of masks, with the default first."""

from gpu_topsig.gait.baselines.energy import EnergyImage, LearnedEnergyImage, SavedEnergyImage
from gpu_topsig.gait.baselines.gradients import GradientEnergy, LearnedGradientEnergy
from gpu_topsig.gait.baselines.stances import StanceHmm
from gpu_topsig.gait.baselines.subsequences import SubsequenceSvm

MATCHERS = (
    EnergyImage,
    LearnedEnergyImage,
    SavedEnergyImage,
    GradientEnergy,
    LearnedGradientEnergy,
    SubsequenceSvm,
    StanceHmm,
)
