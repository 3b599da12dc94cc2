//! The pieces that stand in for a library's routine or for the general path, only for speed.
//!
//! `make races` times whole calls with each one switched off. One that gains under a fifth goes.

macro_rules! shortcuts {
    ($($name:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Shortcut { $($name),* }

        impl Shortcut {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

// Each one's best gain on two Ice Lake cores, and the call that shows it. On two Zen 3 cores,
// `Helpers` gains only 1.08, `PackedProduct` 1.05, and `BlockedCholesky` 1.12 to 1.20.
shortcuts![
    Helpers,          // 1.43: fit, 4000 × (16+16)
    TiledProduct,     // 1.63: fit, 10000 × (512+512)
    PackedProduct,    // 1.39: fit, 10000 × (512+512)
    BlockedCholesky,  // 1.20: fit, 2000 × (1000+8)
    Eigensolver,      // 1.68: covariance, 256+256
    LayeredSvd,       // 2.70: covariance, 256+256
    SmallProduct,     // 1.75: fit, 1000000 × (16+16)
    Substitution,     // 1.20: fit, 500000 × (16+16), ill-conditioned
    Exponential,      // 1.68: kernel fit, 100000 × (2+2)
    GatheredColumns,  // 1.73: fit, 1000000 × (16+16), separate columns
    EncodeInPlace,    // 1.44: encode, 10 × 16, k = 8
    EncodeByColumns,  // 1.35: encode, 1000000 × 3, k = 1
    NarrowMoments,    // 2.90: fit, 1000000 × (1+1)
    SpareAccumulator, // 1.18, and 1.25 on Zen 3: fit, 20 × (2+2)
    SharedDelays,     // 3.68: 100000 × 20 against 8 lags
    SpectralDelays,   // 9.36: 1000000 × 2 against 200 lags
    RedundantColumns, // 2.58: fit, 200000 × (32+32), one redundant
    NearlySquare,     // 2.62: fit, 300 × (320+100), shrunk
    RepeatedCholesky, // 1.23: fit, 1000 × (256+256), ill-conditioned
    SingleLane,       // 4.31: covariance, 4+4
    StreamRun,        // 2.07: 640 updates of 64 × (16+16)
    NarrowPaths,      // 2.88: simulate, 10000 × 1
];

#[cfg(feature = "races")]
static SWITCHED_OFF: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);

impl Shortcut {
    /// Always true, except in the races.
    #[inline(always)]
    pub fn is_on(self) -> bool {
        #[cfg(feature = "races")]
        return SWITCHED_OFF.load(std::sync::atomic::Ordering::Relaxed) != self as usize + 1;
        #[cfg(not(feature = "races"))]
        true
    }

    /// Switches this one off, and all others on.
    #[cfg(feature = "races")]
    pub fn switch_off(which: Option<Self>) {
        let code = which.map_or(0, |which| which as usize + 1);
        SWITCHED_OFF.store(code, std::sync::atomic::Ordering::Relaxed);
    }
}
