"""Methods without topology, for comparison. They are the matchers of a store of masks, with the default first."""

from gpu_topsig.gait.baselines.energy import (
    EnergyImage,
    GradientEnergy,
    LearnedEnergyImage,
    LearnedGradientEnergy,
    SavedEnergyImage,
)
from gpu_topsig.gait.baselines.hmm import StanceHmm
from gpu_topsig.gait.baselines.svm import SubsequenceSvm

MATCHERS = (
    EnergyImage,
    LearnedEnergyImage,
    SavedEnergyImage,
    GradientEnergy,
    LearnedGradientEnergy,
    SubsequenceSvm,
    StanceHmm,
)
