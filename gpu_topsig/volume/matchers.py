"""The paper's step 5: how two signatures are compared.

The default sums 1 - cosine over the planes, which ranks as the paper's sum of cosines does.
No matcher tries a mirror image, which would turn a forehand into a backhand.
"""

from gpu_topsig.recognition.matchers.vectors import Angle, Cosine, Learned

MATCHERS = (Cosine, Angle, Learned)
