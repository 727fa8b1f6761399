//! Runs a kernel without the GIL, on this process's threads, until it ends or Ctrl-C is pressed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::import_exception;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result, Stop};

import_exception!(tirai._base.errors, InvalidValue);
import_exception!(tirai._base.errors, TiraiError);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            Error::Invalid(reason) => InvalidValue::new_err(reason),
            Error::System(reason) => TiraiError::new_err(reason),
        }
    }
}

/// A forked child inherits the pool but none of its threads, so it makes its own.
///
/// The lock is only taken with the GIL held, so no fork from Python can find it locked.
fn pool(_gil: Python<'_>) -> Result<Arc<ThreadPool>> {
    static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    let mut current = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((process, pool)) = &*current
        && *process == std::process::id()
    {
        return Ok(pool.clone());
    }
    let pool = ThreadPoolBuilder::new().thread_name(|index| format!("tirai-{index}")).build();
    let pool = Arc::new(pool.map_err(|cause| Error::System(format!("No threads: {cause}.")))?);
    // Dropping the parent's pool would take locks that its threads may have held.
    std::mem::forget(current.replace((std::process::id(), pool.clone())));
    Ok(pool)
}

/// Runs a short kernel on the calling thread. It must not use rayon.
pub fn run_here<T>(kernel: impl FnOnce(&Stop) -> Result<T>) -> PyResult<T> {
    Ok(without_panic(|| kernel(&Stop::default()))?)
}

pub fn run<T: Send>(py: Python<'_>, kernel: impl FnOnce(&Stop) -> Result<T> + Send) -> PyResult<T> {
    run_reporting(py, None, kernel)
}

/// Like [`run`], and calls `report` now and then with the share of the work that is done.
pub fn run_reporting<T: Send>(
    py: Python<'_>,
    report: Option<Py<PyAny>>,
    kernel: impl FnOnce(&Stop) -> Result<T> + Send,
) -> PyResult<T> {
    supervise(py, kernel, |py, stop| {
        report.iter().try_for_each(|report| report.call1(py, (stop.done(),)).map(drop))
    })
}

/// Like [`run`], and calls `watch` with the GIL twenty times a second. Its error stops the kernel.
pub fn run_watched<T: Send>(
    py: Python<'_>,
    kernel: impl FnOnce(&Stop) -> Result<T> + Send,
    watch: impl Fn(Python<'_>) -> PyResult<()> + Sync,
) -> PyResult<T> {
    supervise(py, kernel, |py, _| watch(py))
}

fn supervise<T: Send>(
    py: Python<'_>,
    kernel: impl FnOnce(&Stop) -> Result<T> + Send,
    watch: impl Fn(Python<'_>, &Stop) -> PyResult<()> + Sync,
) -> PyResult<T> {
    let (pool, stop) = (pool(py)?, &Stop::default());
    py.detach(|| {
        pool.in_place_scope(|scope| {
            let (sender, receiver) = channel();
            scope.spawn(move |_| _ = sender.send(without_panic(|| kernel(stop))));
            loop {
                match receiver.recv_timeout(Duration::from_millis(50)) {
                    Ok(outcome) => return Ok(outcome?),
                    Err(RecvTimeoutError::Disconnected) => return Err(Error::Interrupted.into()),
                    Err(RecvTimeoutError::Timeout) => {
                        Python::attach(|py| py.check_signals().and_then(|()| watch(py, stop)))
                            .inspect_err(|_| stop.raise())?;
                    }
                }
            }
        })
    })
}

fn without_panic<T>(kernel: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(kernel))
        .unwrap_or_else(|_| Err(Error::System("tirai failed inside. Please report it.".into())))
}
