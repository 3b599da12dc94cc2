"""How much does the left half of a handwritten digit tell about its right half?

The data are scikit-learn's copy of the UCI optical digits (Alpaydin and Kaynak): 1,797 images of
8 × 8 pixels, some of which are blank in every image.
"""

from sklearn.datasets import load_digits

import ppa_rs as ppa

images = load_digits().images
left = images[:, :, :4].reshape(len(images), -1)
right = images[:, :, 4:].reshape(len(images), -1)

pairs = ppa.fit(left, right)
best = pairs.top(fraction=0.9)

print(pairs.summary())
print(
    f"\n{len(best)} of the {len(pairs)} pairs keep 90% of the {pairs.mutual_information:.2f} bits."
)
print("Computed with {simd} on {threads} threads.".format(**ppa.build_info()))
