// SPDX-License-Identifier: GPL-2.0

//! Abstractions for software RoCE drivers.
//!
//! A driver implements [`Driver`] and one small trait for each kind of object,
//! and keeps a [`Registration`] alive. Verbs take `&self`, since the RDMA core
//! serialises none of them. An object is destroyed by dropping it, in a
//! context that may sleep unless its trait says otherwise. The smallest whole
//! driver is in `drivers/infiniband/sw/sample`.
//!
//! Memory that a program or a kernel consumer owns is reached only through a
//! [`Span`], which offers copies and aligned atomics but never a reference.

#[cfg(any(CONFIG_HIGHMEM, not(CONFIG_64BIT)))]
compile_error!("All memory must be mapped into the kernel: only 64-bit machines are supported.");

mod access;
mod ah;
mod capabilities;
mod context;
mod cq;
mod device;
mod driver;
mod event;
mod gid;
mod mr;
mod mw;
mod object;
mod odp;
mod page_list;
mod pd;
mod port;
mod qp;
mod qp_attr;
mod registration;
mod send_work;
mod shared_memory;
mod span;
mod srq;
mod stats;
#[cfg(CONFIG_RDMA_FERROCE_KUNIT_TEST)]
mod tests;
mod trace;
mod umem;
mod unsupported;
mod wc;
mod work_queue;
mod wr;

pub use access::{Access, AccessFlags};
pub use ah::{AddressHandle, AddressVector, UnusedFields};
pub use capabilities::{Capabilities, Feature, Features};
pub use context::{Mapping, UserData};
pub use cq::{CompletionQueue, CompletionSink, Notify};
pub use driver::{Driver, DriverId};
pub use event::{CqHandle, QpEvent, QpHandle, SrqHandle};
pub use gid::Gid;
pub use mr::{Advice, MemoryRegion, UserMemory, UserRange};
pub use mw::{MemoryWindow, WindowType};
pub use odp::OnDemand;
pub use page_list::{PageList, ScatterList};
pub use pd::ProtectionDomain;
pub use port::PortProperties;
pub use qp::{Details, QpCapacity, QpSetup, QpType, QueuePair};
pub use qp_attr::{QpAttributes, QpChange, QpState};
pub use registration::Registration;
pub use send_work::{Opcode, Segment, SendFlag, SendFlags, SendWork};
pub use shared_memory::SharedMemory;
pub use span::{AtomicWord, Span};
pub use srq::{SharedReceiveQueue, SrqAttributes};
pub use stats::PortCounters;
pub use trace::{TracedPackets, Tracer};
pub use umem::Umem;
pub use unsupported::Unsupported;
pub use wc::{
    Completion, CompletionOpcode, CompletionStatus, CompletionWord, DatagramOrigin,
    KernelCompletion,
};
pub use work_queue::{work_queue, Consumer, HeldReceive, Producer, WorkId};
pub use wr::{Buffer, FastRegistration, PostedSend, PostedWork};

/// The structures and constants that drivers share with user space.
pub mod uapi {
    pub use rdma_bindings::{
        ib_uverbs_wc, mminfo, rxe_create_ah_resp, rxe_create_cq_resp, rxe_create_qp_resp,
        rxe_create_srq_resp, rxe_modify_srq_cmd, rxe_queue_buf, rxe_recv_wqe, rxe_send_wqe,
        rxe_sge, IB_FLUSH_GLOBAL, IB_FLUSH_MR, IB_FLUSH_PERSISTENT, IB_FLUSH_RANGE,
    };
}

/// The only port of a device.
pub const PORT: u32 = 1;

/// The local key under which kernel consumers name memory by its address.
///
/// Such buffers reach the driver as [`Buffer::Direct`]; it must give no region this key.
pub const LOCAL_DMA_KEY: u32 = 1;
