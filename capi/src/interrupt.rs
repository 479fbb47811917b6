//! Stopping a prediction.

use std::mem::MaybeUninit;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use anakin::Interrupt;

use crate::arguments::{answer, given};
use crate::status::{AnakinStatus, guard};

/// Stops the predictions that are given it, at a deadline or when any thread cancels it.
pub struct AnakinInterrupt(RwLock<Interrupt>);

impl AnakinInterrupt {
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Interrupt> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Makes an interrupt that is not cancelled, and has no deadline.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_interrupt_new(out: Option<&mut MaybeUninit<Box<AnakinInterrupt>>>) -> AnakinStatus {
    guard(|| answer(out, || Ok(Box::new(AnakinInterrupt(RwLock::default())))))
}

/// Makes it as new, with a deadline in so many `microseconds`, or none for 0. It is an error while a call uses it.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_interrupt_reset(interrupt: Option<&AnakinInterrupt>, microseconds: u64) -> AnakinStatus {
    guard(|| {
        let in_use = |_| anakin::Error::new(anakin::ErrorKind::State, "another call is using the interrupt");
        *given(interrupt, "interrupt")?.0.try_write().map_err(in_use)? =
            if microseconds == 0 { Interrupt::new() } else { Interrupt::after(Duration::from_micros(microseconds)) };
        Ok(())
    })
}

/// Stops the predictions that run with it, and all that are given it until it is reset.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_interrupt_cancel(interrupt: Option<&AnakinInterrupt>) -> AnakinStatus {
    guard(|| given(interrupt, "interrupt").map(|interrupt| interrupt.read().cancel()))
}

/// Frees an interrupt, unless it is null.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_interrupt_free(interrupt: Option<Box<AnakinInterrupt>>) {
    drop(interrupt);
}
