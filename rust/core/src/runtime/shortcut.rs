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

shortcuts![
    Helpers,
    TiledProduct,
    PackedProduct,
    BlockedCholesky,
    Eigensolver,
    LayeredSvd,
    SmallProduct,
    Substitution,
    Exponential,
    GatheredColumns,
    EncodeInPlace,
    EncodeByColumns,
    NarrowMoments,
    SpareAccumulator,
    SharedDelays,
    SpectralDelays,
    RedundantColumns,
    NearlySquare,
    RepeatedCholesky,
    SingleLane,
    StreamRun,
    NarrowPaths,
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
