//! What the kernels ask of the machine: large buffers, prefetching and one worker a core.

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

use bytemuck::Zeroable;
use rayon::prelude::*;

use crate::{Error, Result, Stop};

/// A zeroed buffer, or an error where `vec!` would abort the process.
///
/// Large ones ask for huge pages: faulting in small pages costs more than most kernels do.
pub fn zeroed<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    let buffer: Vec<T> = bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        let gigabytes = len as f64 * size_of::<T>() as f64 / 1e9;
        Error::System(format!("Out of memory: a buffer of {gigabytes:.1} GB was refused."))
    })?;
    #[cfg(target_os = "linux")]
    if size_of_val(buffer.as_slice()) >= 4 << 20 {
        const PAGE: usize = 4096;
        let start = buffer.as_ptr().cast::<u8>();
        let skip = start.align_offset(PAGE);
        let bytes = size_of_val(buffer.as_slice()) - skip;
        // SAFETY: the range lies inside `buffer`, and this advice never changes its contents.
        unsafe { libc::madvise(start.add(skip).cast_mut().cast(), bytes, libc::MADV_HUGEPAGE) };
    }
    Ok(buffer)
}

/// Returns freed memory to the system. glibc keeps it for each thread, and Polars cannot use it.
#[cfg(feature = "python")]
pub fn give_back() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Hints that `values` will be read soon.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(values)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: the address is inside `values`, and a prefetch cannot fault.
        unsafe { _mm_prefetch(values.as_ptr().cast::<i8>().add(offset), _MM_HINT_T0) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}

/// Hints that a scan which is now at `value` will go on. Scans of several columns in turn are too
/// short for the processor to notice by itself.
#[inline(always)]
pub fn prefetch_ahead<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        let ahead = std::ptr::from_ref(value).cast::<i8>().wrapping_add(4096);
        // SAFETY: a prefetch of any address is harmless.
        unsafe { _mm_prefetch(ahead, _MM_HINT_T1) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// Lets several threads write to scattered places of one buffer.
pub fn shared(values: &mut [u32]) -> &[AtomicU32] {
    // SAFETY: both types have one size and alignment, and the borrow is exclusive.
    unsafe { std::slice::from_raw_parts(values.as_mut_ptr().cast(), values.len()) }
}

/// Hands `tasks` out to one worker a thread, and returns the state of each worker that got any.
///
/// Unlike rayon's `fold`, this never makes more states than threads, so they can be large.
pub fn share_out<Task: Send, State: Send>(
    tasks: impl Iterator<Item = Task> + Send,
    stop: &Stop,
    start: impl Fn() -> Result<State> + Sync,
    work: impl Fn(&mut State, Task) -> Result<()> + Sync,
) -> Result<Vec<State>> {
    let tasks = Mutex::new(tasks);
    let next = || tasks.lock().ok().and_then(|mut tasks| tasks.next());
    let worker = |first: Task| {
        let mut state = start()?;
        for task in std::iter::once(first).chain(std::iter::from_fn(next)) {
            stop.check()?;
            work(&mut state, task)?;
        }
        Ok(state)
    };
    (0..rayon::current_num_threads()).into_par_iter().filter_map(|_| next().map(worker)).collect()
}

/// Cuts `range` into consecutive pieces of `step`.
pub fn pieces(
    range: std::ops::Range<usize>,
    step: usize,
) -> impl ExactSizeIterator<Item = std::ops::Range<usize>> + Send + Clone {
    let end = range.end;
    range.step_by(step).map(move |start| start..end.min(start + step))
}
