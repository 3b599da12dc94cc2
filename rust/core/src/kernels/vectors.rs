//! Loops along one or two vectors. They are inlined, so call them within [`super::vectorised`].

/// Over the length of the shorter.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let len = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..len].as_chunks::<8>(), b[..len].as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    let [a, b, c, d] = [0, 1, 2, 3].map(|lane| sums[lane] + sums[lane + 4]);
    (a + c) + (b + d) + rest
}

/// `out += factor · vector`.
#[inline(always)]
pub fn add_multiple(out: &mut [f64], factor: f64, vector: &[f64]) {
    out.iter_mut().zip(vector).for_each(|(out, entry)| *out += factor * entry);
}

/// False for a NaN. Flags as wide as the values spare the loop from packing them.
#[inline(always)]
pub fn all_within(values: &[f64], limit: f64) -> bool {
    values.iter().fold(u64::MAX, |all, value| all & if value.abs() <= limit { u64::MAX } else { 0 })
        != 0
}
