//! Cooperative cancellation: long kernels poll a flag that Ctrl-C raises, and say how far they are.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::{Error, Result};

/// The parts into which a kernel's work is divided.
const PARTS: f64 = (1u64 << 48) as f64;

#[derive(Default)]
pub struct Stop {
    raised: AtomicBool,
    done: AtomicU64,
}

impl Stop {
    pub fn raise(&self) {
        self.raised.store(true, Relaxed);
    }

    /// Kernels call this at least every few milliseconds.
    pub fn check(&self) -> Result<()> {
        if self.raised.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Notes that a further `share` of the work is done. A kernel's shares come to about 1.
    pub fn advance(&self, share: f64) {
        self.done.fetch_add((share * PARTS) as u64, Relaxed);
    }

    pub fn done(&self) -> f64 {
        self.done.load(Relaxed) as f64 / PARTS
    }
}
