// SPDX-License-Identifier: GPL-2.0

//! KUnit tests of the bounds on memory that others own.

use crate::{
    page_list::contiguous,
    work_queue,
    wr::{self, Unaligned},
    Buffer, HeldReceive, PageList, PostedWork, SharedMemory, Span, LOCAL_DMA_KEY,
};
use kernel::{page::PAGE_SIZE, prelude::*, sync::atomic::Full};
use rdma_bindings as bindings;

type Entry = Unaligned<bindings::ib_sge>;

fn entry(bytes: &mut [u8], key: u32) -> Entry {
    Unaligned(bindings::ib_sge {
        addr: bytes.as_mut_ptr().expose_provenance() as u64,
        length: bytes.len() as u32,
        lkey: key,
    })
}

/// The caller keeps the memory of `list` alive for as long as the request is queued.
fn work(id: u64, list: &[Entry], writable: bool, inline: bool) -> PostedWork<'_> {
    PostedWork {
        id,
        list,
        writable,
        inline,
    }
}

fn direct(buffer: Option<Buffer<'_>>) -> Result<Span<'_>> {
    match buffer {
        Some(Buffer::Direct(span)) => Ok(span),
        _ => Err(EINVAL),
    }
}

#[kunit_tests(ferroce_rdma)]
mod suite {
    use super::*;

    #[test]
    fn a_span_has_no_bytes_beyond_its_end() {
        let bytes = [1, 2, 3, 4];
        let span = Span::from(&bytes[..]);
        assert!(span.read(1) == Some([2, 3, 4]));
        assert!(span.slice(4, 0).is_some());
        for (offset, length) in [(0, 5), (4, 1), (5, 0), (1, usize::MAX), (usize::MAX, 2)] {
            assert!(span.slice(offset, length).is_none());
        }
    }

    #[test]
    fn a_read_only_span_is_never_written() {
        let bytes = [0; 16];
        let span = Span::from(&bytes[..]);
        assert!(span.copy_from(span).is_none() && span.publish_from(span).is_none());
        assert!((0..8).all(|offset| span.atomic_u64(offset).is_none()));
    }

    #[test]
    fn publishing_copies_exactly_at_any_alignment() -> Result {
        let source: [u8; 24] = core::array::from_fn(|index| index as u8 + 1);
        for (start, length) in (0..8).flat_map(|start| (0..=24).map(move |n| (start, n))) {
            let (mut bytes, mut expected) = ([0; 40], [0; 40]);
            expected[start..][..length].copy_from_slice(&source[..length]);
            let to = Span::from(&mut bytes[start..][..length]);
            to.publish_from(source[..length].into()).ok_or(EINVAL)?;
            assert!(bytes == expected);
        }
        Ok(())
    }

    #[test]
    fn overlapping_spans_copy_as_if_apart() -> Result {
        let mut bytes: [u8; 10] = core::array::from_fn(|index| index as u8);
        let span = Span::from(&mut bytes[..]);
        let (to, from) = span.slice(2, 8).zip(span.slice(0, 8)).ok_or(EINVAL)?;
        to.publish_from(from).ok_or(EINVAL)?;
        assert!(bytes == [0, 1, 0, 1, 2, 3, 4, 5, 6, 7]);
        Ok(())
    }

    #[test]
    fn shared_memory_is_whole_cleared_pages() -> Result {
        assert!(SharedMemory::new(0).is_err() && SharedMemory::new(usize::MAX).is_err());
        let memory = SharedMemory::new(PAGE_SIZE + 1)?;
        let span = memory.span();
        assert_eq!(span.len(), 2 * PAGE_SIZE);
        for offset in (0..span.len()).step_by(8) {
            assert_eq!(span.atomic_u64(offset).ok_or(EINVAL)?.xchg(1, Full), 0);
        }
        assert!(span.atomic_u64(4).is_none() && span.atomic_u32(span.len()).is_none());
        Ok(())
    }

    #[test]
    fn only_adjacent_pages_are_joined() {
        let pages = [0x1000, 0x2000, 0x8000];
        let run = |offset, limit| contiguous(&pages, 12, offset, limit).map(|r| (r.0.addr(), r.1));
        assert!(run(0x10, usize::MAX) == Some((0x1010, 0x1ff0)));
        assert!(run(0x10, 5) == Some((0x1010, 5)));
        assert!(run(0x2fff, 2) == Some((0x8fff, 1)));
        assert!(run(0x3000, 1).is_none() && run(0, 0).is_none());
    }

    #[test]
    fn an_empty_page_list_reaches_nothing() -> Result {
        let mut list = PageList::new(4)?;
        list.activate(&PageList::new(4)?)?;
        assert!(list.span(0, 1).is_none());
        Ok(())
    }

    #[test]
    fn a_queue_keeps_its_order_and_its_limits() -> Result {
        let (producer, mut consumer) = work_queue::<u64>(3, 1, 0)?;
        let list = [entry(&mut [], 0), entry(&mut [], 0)];
        assert!(producer.push(work(0, &list, false, false), 0) == Err(EINVAL));
        for first in [0, 3, 6] {
            for id in first..first + 3 {
                producer.push(work(id, &[], false, false), id)?;
            }
            assert!(producer.push(work(0, &[], false, false), 0) == Err(ENOMEM));
            assert!(consumer.get(2) == Some(&(first + 2)) && consumer.get(3).is_none());
            for id in first..first + 3 {
                assert!(consumer.pop().map(|done| done.into_raw()) == Some(id));
            }
            assert!(consumer.pop().is_none());
        }
        Ok(())
    }

    #[test]
    fn inline_data_is_copied_when_posted() -> Result {
        let (producer, consumer) = work_queue::<()>(1, 1, 4)?;
        let mut bytes = [1, 2, 3, 4, 5];
        assert!(producer.push(work(0, &[entry(&mut bytes, 0)], false, true), ()) == Err(EINVAL));
        producer.push(work(0, &[entry(&mut bytes[..4], 0)], false, true), ())?;
        bytes.fill(0);
        assert!(direct(consumer.buffer(0, 0))?.read(0) == Some([1, 2, 3, 4]));
        Ok(())
    }

    #[test]
    fn a_request_and_its_list_need_no_alignment() -> Result {
        #[repr(C, align(8))]
        struct Odd<T>(u8, Unaligned<T>);

        let (producer, mut consumer) = work_queue::<()>(1, 1, 0)?;
        let mut bytes = [3, 4];
        let mut list = Odd(0, entry(&mut bytes, LOCAL_DMA_KEY));
        let receive = bindings::ib_recv_wr {
            sg_list: &raw mut list.1 .0,
            num_sge: 1,
            ..Default::default()
        };
        let (receive, mut bad) = (Odd(0, Unaligned(receive)), core::ptr::null());
        let first = &raw const receive.1 .0;
        // SAFETY: This is one receive, and `bytes` outlives its time in the queue.
        unsafe { wr::post_receives(first, &mut bad, |work| producer.push(work, ())) }?;
        assert!(direct(consumer.buffer(0, 0))?.read(0) == Some([3, 4]));
        consumer.clear();
        Ok(())
    }

    #[test]
    fn a_receive_lends_its_buffers_until_it_ends() -> Result {
        let (producer, mut consumer) = work_queue::<()>(1, 2, 0)?;
        let (mut held, mut bytes) = (HeldReceive::new(2)?, [0; 2]);
        let list = [entry(&mut bytes, LOCAL_DMA_KEY), entry(&mut [], 0x100)];
        producer.push(work(9, &list, true, false), ())?;
        assert!(consumer.hold(&mut held));
        direct(held.buffer(0))?
            .copy_from([7, 8][..].into())
            .ok_or(EINVAL)?;
        assert!(matches!(held.buffer(1), Some(Buffer::Keyed(_))));
        assert!(held.finish().map(|done| done.into_raw()) == Some(9));
        assert!(held.buffer(0).is_none() && held.finish().is_none());
        assert!(bytes == [7, 8]);
        Ok(())
    }
}
