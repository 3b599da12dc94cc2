//! The innermost loop of every product, where bounds checks would outnumber the loads.

use pulp::Simd;

use super::lookahead::prefetch;

/// A place in both operands of a product, and how far each moves in one step.
pub(super) struct Walk {
    pub a: *const f64,
    pub b: *const f64,
    pub depth_step: isize,
    pub stride: usize,
}

impl Walk {
    /// Takes `depth` steps, requesting one of `hints` on each of the first.
    ///
    /// # Safety
    /// At every step, `a` must be readable at each offset, and `b` for `VECTORS` vectors.
    #[inline(always)]
    pub unsafe fn sum<S: Simd, const ROWS: usize, const VECTORS: usize>(
        mut self,
        simd: S,
        offsets: [isize; ROWS],
        depth: usize,
        hints: &[usize],
    ) -> [[S::f64s; VECTORS]; ROWS] {
        let mut sums = [[simd.splat_f64s(0.0); VECTORS]; ROWS];
        for &line in hints.iter().take(depth) {
            prefetch(line);
            unsafe { self.step(simd, &offsets, &mut sums) };
        }
        let left = depth.saturating_sub(hints.len());
        for _ in 0..left / 4 {
            for _ in 0..4 {
                unsafe { self.step(simd, &offsets, &mut sums) };
            }
        }
        for _ in 0..left % 4 {
            unsafe { self.step(simd, &offsets, &mut sums) };
        }
        sums
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        offsets: &[isize; ROWS],
        sums: &mut [[S::f64s; VECTORS]; ROWS],
    ) {
        let across = unsafe { self.b.cast::<[S::f64s; VECTORS]>().read_unaligned() };
        for i in 0..ROWS {
            let down = simd.splat_f64s(unsafe { *self.a.offset(offsets[i]) });
            for j in 0..VECTORS {
                sums[i][j] = simd.mul_add_e_f64s(down, across[j], sums[i][j]);
            }
        }
        (self.a, self.b) =
            (self.a.wrapping_offset(self.depth_step), self.b.wrapping_add(self.stride));
    }
}
