// SPDX-License-Identifier: GPL-2.0

//! Queues that hold the work requests of kernel consumers.
//!
//! A consumer names its buffers by kernel address, and takes them back when it
//! sees their completion. So the addresses stay in here: a request's buffers
//! can be borrowed while it is queued, and its [`WorkId`], which a completion
//! needs, can be had only by giving that up.

use crate::{Buffer, PostedWork, Segment, Span, LOCAL_DMA_KEY};
use core::{cell::UnsafeCell, mem::MaybeUninit, ptr, slice};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Relaxed, Release},
        Arc, SpinLockIrq,
    },
};

/// What a kernel consumer calls a work request that no longer has buffers.
pub struct WorkId(u64);

impl WorkId {
    pub(crate) fn into_raw(self) -> u64 {
        self.0
    }
}

#[derive(Clone, Copy)]
enum Contents {
    Segments { count: usize, writable: bool },
    Inline { length: usize },
}

#[derive(Clone, Copy)]
struct Entry<X> {
    id: u64,
    contents: Contents,
    extra: X,
}

/// # Safety
///
/// If `segment` has [`LOCAL_DMA_KEY`], its memory must be lent for `'a`.
unsafe fn lend<'a>(segment: Segment, writable: bool) -> Buffer<'a> {
    if segment.key != LOCAL_DMA_KEY {
        return Buffer::Keyed(segment);
    }
    // Without a DMA device, the core maps memory to its kernel address.
    let start = ptr::with_exposed_provenance_mut(segment.address as usize);
    // SAFETY: By the caller's guarantee.
    Buffer::Direct(unsafe { Span::new(start, segment.length as usize, writable) })
}

type Cells<T> = KVVec<UnsafeCell<MaybeUninit<T>>>;

fn cells<T>(count: usize) -> Result<Cells<T>> {
    let mut cells = KVVec::with_capacity(count, GFP_KERNEL | __GFP_NOWARN)?;
    // SAFETY: There is room, and the elements need no initialisation.
    unsafe { cells.inc_len(count) };
    Ok(cells)
}

/// # Invariants
///
/// `entries` has a power of two of elements, at least `capacity`, and `segments`
/// `stride` for each. Those from `tail` up to `head` are initialised, have the
/// invariants of the [`PostedWork`] they were made from, and are not written.
/// Only the holder of `posting` writes the others or moves `head`, and only
/// the one [`Consumer`] moves `tail`.
#[pin_data]
struct Queue<X> {
    entries: Cells<Entry<X>>,
    segments: Cells<Segment>,
    capacity: u32,
    stride: usize,
    max_segments: usize,
    max_inline: usize,
    head: Atomic<u32>,
    tail: Atomic<u32>,
    #[pin]
    posting: SpinLockIrq<()>,
}

// SAFETY: The invariants keep the producers and the consumer apart.
unsafe impl<X: Send + Sync> Sync for Queue<X> {}

impl<X> Queue<X> {
    /// Returns the entry at a free-running index, and its `stride` segments.
    fn slot(&self, index: u32) -> (*mut Entry<X>, *mut Segment) {
        let index = index as usize & self.entries.len().wrapping_sub(1);
        let entry = self.entries.as_ptr().wrapping_add(index);
        let segments = self
            .segments
            .as_ptr()
            .wrapping_add(index.wrapping_mul(self.stride));
        (
            UnsafeCell::raw_get(entry).cast(),
            UnsafeCell::raw_get(segments).cast(),
        )
    }
}

/// Creates a queue whose requests each carry an `X` for the driver.
pub fn work_queue<X: Copy>(
    capacity: u32,
    max_segments: u32,
    max_inline: u32,
) -> Result<(Producer<X>, Consumer<X>)> {
    let (max_segments, max_inline) = (max_segments as usize, max_inline as usize);
    let slots = capacity.checked_next_power_of_two().ok_or(EINVAL)? as usize;
    let stride = max_segments.max(max_inline.div_ceil(size_of::<Segment>()));
    let (name, class) = sync::lock_class!();
    let queue = Arc::pin_init(
        try_pin_init!(Queue {
            entries: cells(slots)?,
            segments: cells(slots.checked_mul(stride).ok_or(EINVAL)?)?,
            capacity,
            stride,
            max_segments,
            max_inline,
            head: Atomic::new(0),
            tail: Atomic::new(0),
            posting <- SpinLockIrq::new((), name, class),
        }),
        GFP_KERNEL,
    )?;
    Ok((Producer(queue.clone()), Consumer(queue)))
}

/// The end of a queue that requests are posted to, in any context.
pub struct Producer<X>(Arc<Queue<X>>);

impl<X: Copy> Producer<X> {
    /// Appends a request. Fails with `ENOMEM` if the queue is full, and with
    /// `EINVAL` if the request is too large for it.
    pub fn push(&self, work: PostedWork<'_>, extra: X) -> Result {
        let queue = &*self.0;
        let contents = match work.inline {
            true if work.length() <= queue.max_inline as u64 => Contents::Inline {
                length: work.length() as usize,
            },
            false if work.list.len() <= queue.max_segments => Contents::Segments {
                count: work.list.len(),
                writable: work.writable,
            },
            _ => return Err(EINVAL),
        };
        let _posting = queue.posting.lock();
        let head = queue.head.load(Relaxed);
        if head.wrapping_sub(queue.tail.load(Acquire)) >= queue.capacity {
            return Err(ENOMEM);
        }
        let (entry, mut segment) = queue.slot(head);
        // SAFETY: The slot is free and `posting` is held. The segments, or the
        // inline data that the consumer lends during this call, fit the stride.
        unsafe {
            entry.write(Entry {
                id: work.id,
                contents,
                extra,
            });
            for sge in work.list.iter().map(|sge| Segment::from(&{ sge.0 })) {
                if work.inline {
                    let from = ptr::with_exposed_provenance::<u8>(sge.address as usize);
                    ptr::copy_nonoverlapping(from, segment.cast(), sge.length as usize);
                    segment = segment.byte_add(sge.length as usize);
                } else {
                    segment.write(sge);
                    segment = segment.add(1);
                }
            }
        }
        queue.head.store(head.wrapping_add(1), Release);
        Ok(())
    }
}

/// The end of a queue that requests are carried out from.
pub struct Consumer<X>(Arc<Queue<X>>);

impl<X: Copy> Consumer<X> {
    /// Returns the number of requests.
    #[inline]
    pub fn count(&self) -> u32 {
        self.0
            .head
            .load(Acquire)
            .wrapping_sub(self.0.tail.load(Relaxed))
    }

    #[inline]
    fn entry(&self, position: u32) -> Option<(&Entry<X>, *mut Segment)> {
        let (entry, segments) = self
            .0
            .slot(self.0.tail.load(Relaxed).wrapping_add(position));
        // SAFETY: The entry is queued, and stays so while `self` is borrowed.
        (position < self.count()).then(|| (unsafe { &*entry }, segments))
    }

    /// Returns the driver's data of the request `position` places after the oldest.
    #[inline]
    pub fn get(&self, position: u32) -> Option<&X> {
        Some(&self.entry(position)?.0.extra)
    }

    /// Returns buffer `index` of that request.
    #[inline]
    pub fn buffer(&self, position: u32, index: usize) -> Option<Buffer<'_>> {
        let (entry, segments) = self.entry(position)?;
        // SAFETY: The contents say what is initialised. Neither this request
        // nor a later one can complete while `self` is borrowed.
        unsafe {
            match entry.contents {
                Contents::Inline { length } => {
                    (index == 0).then(|| Buffer::Direct(Span::new(segments.cast(), length, false)))
                }
                Contents::Segments { count, writable } => {
                    (index < count).then(|| lend(*segments.add(index), writable))
                }
            }
        }
    }

    /// Removes the oldest request.
    #[inline]
    pub fn pop(&mut self) -> Option<WorkId> {
        let id = WorkId(self.entry(0)?.0.id);
        self.0
            .tail
            .store(self.0.tail.load(Relaxed).wrapping_add(1), Release);
        Some(id)
    }

    /// Removes every request; none of them can be completed any more.
    pub fn clear(&mut self) {
        self.0.tail.store(self.0.head.load(Acquire), Release);
    }

    /// Moves the oldest request, a receive, into `held`. Returns whether there was one.
    ///
    /// Unlike sends, receives complete one by one and say nothing of each other.
    pub fn hold(&mut self, held: &mut HeldReceive) -> bool {
        let Some((entry, segments)) = self.entry(0) else {
            return false;
        };
        held.count = 0;
        if let Contents::Segments {
            count,
            writable: true,
        } = entry.contents
        {
            // SAFETY: The contents say that this many are initialised.
            let posted = unsafe { slice::from_raw_parts(segments, count) };
            // What does not fit makes the receive too short, and no worse.
            held.count = count.min(held.segments.len());
            for (to, from) in held.segments.iter_mut().zip(posted) {
                *to = *from;
            }
        }
        held.id = self.pop();
        true
    }
}

/// A receive that has left its queue and is being filled.
///
/// # Invariants
///
/// The first `count` of `segments` are writable buffers of the request `id`.
pub struct HeldReceive {
    id: Option<WorkId>,
    segments: KVec<Segment>,
    count: usize,
}

impl HeldReceive {
    /// Creates a holder for receives of up to `max_segments` buffers.
    pub fn new(max_segments: u32) -> Result<Self> {
        Ok(Self {
            id: None,
            segments: KVec::from_elem(Segment::default(), max_segments as usize, GFP_KERNEL)?,
            count: 0,
        })
    }

    /// Returns buffer `index` of the receive.
    #[inline]
    pub fn buffer(&self, index: usize) -> Option<Buffer<'_>> {
        let segment = *self.segments.get(..self.count)?.get(index)?;
        // SAFETY: The receive cannot complete while `self` is borrowed.
        Some(unsafe { lend(segment, true) })
    }

    /// Gives up the buffers.
    #[inline]
    pub fn finish(&mut self) -> Option<WorkId> {
        self.count = 0;
        self.id.take()
    }
}
