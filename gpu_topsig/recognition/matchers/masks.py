"""The matchers for stores of masks."""

from gpu_topsig.recognition.baselines.energy import EnergyImage, LearnedEnergyImage
from gpu_topsig.recognition.baselines.stances import StanceHmm
from gpu_topsig.recognition.baselines.subsequences import SubsequenceSvm

MATCHERS = (EnergyImage, LearnedEnergyImage, SubsequenceSvm, StanceHmm)
