// SPDX-License-Identifier: GPL-2.0

//! A completion queue.

use crate::abi::{cqe, Ring};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
};
use rdma::{
    Completion, CompletionSink, CompletionStatus, CqHandle, KernelCompletion, Notify, QpHandle,
    WorkId,
};
use sync::BhOff;

/// What its owner calls a work request.
pub(crate) enum Id {
    User(u64),
    Kernel(WorkId),
}

/// What a completion asks of the notification that it may cause.
#[derive(Clone, Copy)]
pub(crate) struct Signal {
    pub(crate) solicited: bool,
    /// Its data never left this CPU, so a kernel consumer had best handle it here.
    pub(crate) local: bool,
}

/// The completions of a kernel consumer.
struct Fifo {
    slots: KVVec<Option<KernelCompletion>>,
    first: usize,
    count: usize,
}

impl Fifo {
    fn wrap(&self, index: usize) -> usize {
        index.checked_sub(self.slots.len()).unwrap_or(index)
    }

    fn push(&mut self, completion: KernelCompletion) -> Option<()> {
        let index = self.wrap(self.first.wrapping_add(self.count));
        *self.slots.get_mut(index).filter(|slot| slot.is_none())? = Some(completion);
        self.count = self.count.wrapping_add(1);
        Some(())
    }

    fn pop(&mut self) -> Option<KernelCompletion> {
        let completion = self.slots.get_mut(self.first)?.take()?;
        self.first = self.wrap(self.first.wrapping_add(1));
        self.count = self.count.wrapping_sub(1);
        Some(completion)
    }
}

enum Entries {
    User(Ring),
    Kernel(Fifo),
}

impl Entries {
    fn is_empty(&self) -> bool {
        match self {
            Self::User(ring) => ring.unread() == 0,
            Self::Kernel(fifo) => fifo.count == 0,
        }
    }
}

struct State {
    entries: Entries,
    armed: Option<Notify>,
    overflowed: bool,
}

#[pin_data]
pub(crate) struct CompletionQueue {
    handle: CqHandle,
    /// Kernel consumers poll and arm in any context.
    #[pin]
    state: SpinLockIrq<State>,
}

impl CompletionQueue {
    pub(crate) fn for_user(ring: Ring, handle: CqHandle) -> Result<Arc<Self>> {
        Self::new(Entries::User(ring), handle)
    }

    pub(crate) fn for_kernel(entries: u32, handle: CqHandle) -> Result<Arc<Self>> {
        let mut slots = KVVec::with_capacity(entries as usize, GFP_KERNEL | __GFP_NOWARN)?;
        (0..entries).try_for_each(|_| slots.push_within_capacity(None))?;
        Self::new(
            Entries::Kernel(Fifo {
                slots,
                first: 0,
                count: 0,
            }),
            handle,
        )
    }

    fn new(entries: Entries, handle: CqHandle) -> Result<Arc<Self>> {
        let state = State {
            entries,
            armed: None,
            overflowed: false,
        };
        Arc::pin_init(
            pin_init!(Self { handle, state <- new_spinlock_irq!(state) }),
            GFP_KERNEL_ACCOUNT,
        )
    }

    pub(crate) fn capacity(&self) -> u32 {
        match &self.state.lock().entries {
            Entries::User(ring) => ring.capacity(),
            Entries::Kernel(fifo) => fifo.slots.len() as u32,
        }
    }

    /// Appends a completion of queue pair `number`, and tells a consumer that
    /// waits for it. Returns false if there is no room.
    #[inline]
    pub(crate) fn push(
        &self,
        id: Id,
        (number, qp): (u32, &QpHandle),
        completion: &Completion,
        signal: Signal,
        bh: &BhOff,
    ) -> bool {
        let mut state = self.state.lock();
        let pushed = match (&mut state.entries, id) {
            (Entries::User(ring), Id::User(id)) => {
                ring.produce(&cqe::encode(id, number, completion))
            }
            (Entries::Kernel(fifo), Id::Kernel(id)) => {
                fifo.push(KernelCompletion::new(id, qp, *completion))
            }
            _ => None,
        };
        if pushed.is_none() {
            let first = !core::mem::replace(&mut state.overflowed, true);
            drop(state);
            if first {
                self.handle.overflowed(bh);
            }
            return false;
        }
        let urgent = signal.solicited || completion.status != CompletionStatus::Success;
        let notify = state.armed.take_if(|armed| urgent || *armed == Notify::Any);
        drop(state);
        match notify {
            Some(_) if signal.local => self.handle.completed_here(bh),
            Some(_) => self.handle.completed(bh),
            None => {}
        }
        true
    }

    pub(crate) fn poll(&self, sink: &mut CompletionSink<'_>) {
        if let Entries::Kernel(fifo) = &mut self.state.lock().entries {
            sink.fill(|| fifo.pop());
        }
    }

    /// Returns whether completions are waiting.
    pub(crate) fn arm(&self, notify: Notify) -> bool {
        let mut state = self.state.lock();
        state.armed = state.armed.max(Some(notify));
        !state.entries.is_empty()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.state.lock().entries.is_empty()
    }

    /// Moves a program's completions into `new`, which is left with the old ring.
    pub(crate) fn resize(&self, new: &mut Ring) -> Result {
        match &mut self.state.lock().entries {
            Entries::User(ring) => ring.resize_as_producer(new),
            Entries::Kernel(_) => Err(EOPNOTSUPP),
        }
    }

    /// Discards a kernel consumer's completions that point to `qp`.
    pub(crate) fn forget(&self, qp: &QpHandle) {
        if let Entries::Kernel(fifo) = &mut self.state.lock().entries {
            for _ in 0..fifo.count {
                if let Some(kept) = fifo.pop().filter(|completion| !completion.belongs_to(qp)) {
                    fifo.push(kept);
                }
            }
        }
    }
}
