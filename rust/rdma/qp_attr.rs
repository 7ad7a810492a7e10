// SPDX-License-Identifier: GPL-2.0

//! The attributes of a queue pair, and changes to them.

use crate::{AccessFlags, AddressVector, PORT};
use kernel::prelude::*;
use net::NetDevice;
use rdma_bindings as bindings;

/// The state of a queue pair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
#[allow(
    missing_docs,
    reason = "the names are those of the InfiniBand specification"
)]
pub enum QpState {
    #[default]
    Reset = bindings::IB_QPS_RESET,
    Init = bindings::IB_QPS_INIT,
    ReadyToReceive = bindings::IB_QPS_RTR,
    ReadyToSend = bindings::IB_QPS_RTS,
    SendQueueDrain = bindings::IB_QPS_SQD,
    SendQueueError = bindings::IB_QPS_SQE,
    Error = bindings::IB_QPS_ERR,
}

impl QpState {
    fn from_raw(state: u32) -> Result<Self> {
        use QpState::*;
        let all = [
            Reset,
            Init,
            ReadyToReceive,
            ReadyToSend,
            SendQueueDrain,
            SendQueueError,
            Error,
        ];
        all.into_iter()
            .find(|&known| known as u32 == state)
            .ok_or(EINVAL)
    }
}

/// Returns the largest path MTU within `bytes`, or the smallest.
pub(crate) fn mtu_to_raw(bytes: u32) -> bindings::ib_mtu {
    match bytes {
        4096.. => bindings::IB_MTU_4096,
        2048.. => bindings::IB_MTU_2048,
        1024.. => bindings::IB_MTU_1024,
        512.. => bindings::IB_MTU_512,
        _ => bindings::IB_MTU_256,
    }
}

fn mtu_from_raw(mtu: bindings::ib_mtu) -> Result<u32> {
    let mut sizes = [256, 512, 1024, 2048, 4096].into_iter();
    sizes.find(|&bytes| mtu_to_raw(bytes) == mtu).ok_or(EINVAL)
}

/// The attributes of a queue pair. Each is within the range of its field on the wire.
#[derive(Clone, Copy, Default)]
pub struct QpAttributes {
    /// Its state.
    pub state: QpState,
    /// Draining the send queue has begun but not ended.
    pub draining: bool,
    /// The end of draining raises an event.
    pub notify_drained: bool,
    /// What the peer may do.
    pub access: AccessFlags,
    /// The queue key of a datagram queue pair.
    pub qkey: u32,
    /// The way to the peer.
    pub address: Option<AddressVector>,
    /// The path MTU in bytes, or zero if it was never set.
    pub mtu: u32,
    /// The peer's number.
    pub dest_qp: u32,
    /// The next PSN to send.
    pub send_psn: u32,
    /// The next PSN to receive.
    pub receive_psn: u32,
    /// The wait for an acknowledgement, as 4.096 us times two to this power.
    pub timeout: u8,
    /// Retries after a timeout.
    pub retry_count: u8,
    /// Retries after a receiver-not-ready answer.
    pub rnr_retry: u8,
    /// The code of the wait that our receiver-not-ready answers ask for.
    pub min_rnr_timer: u8,
    /// Our outstanding READs and atomics.
    pub max_reads: u8,
    /// The peer's outstanding READs and atomics.
    pub max_peer_reads: u8,
}

impl QpAttributes {
    pub(crate) fn to_raw(self) -> bindings::ib_qp_attr {
        bindings::ib_qp_attr {
            qp_state: self.state as u32,
            cur_qp_state: self.state as u32,
            sq_draining: self.draining.into(),
            en_sqd_async_notify: self.notify_drained.into(),
            qp_access_flags: u32::from(self.access) as c_int,
            qkey: self.qkey,
            ah_attr: self.address.map(AddressVector::to_raw).unwrap_or_default(),
            path_mtu: if self.mtu == 0 {
                0
            } else {
                mtu_to_raw(self.mtu)
            },
            dest_qp_num: self.dest_qp,
            sq_psn: self.send_psn,
            rq_psn: self.receive_psn,
            timeout: self.timeout,
            retry_cnt: self.retry_count,
            rnr_retry: self.rnr_retry,
            min_rnr_timer: self.min_rnr_timer,
            max_rd_atomic: self.max_reads,
            max_dest_rd_atomic: self.max_peer_reads,
            port_num: PORT,
            ..Default::default()
        }
    }
}

/// A request to change some attributes of a queue pair.
pub struct QpChange<'a> {
    attr: &'a bindings::ib_qp_attr,
    mask: u32,
    kind: bindings::ib_qp_type,
    address: Option<AddressVector>,
}

impl<'a> QpChange<'a> {
    /// # Safety
    ///
    /// `attr` and `mask` must be the arguments of the running `modify_qp`.
    pub(crate) unsafe fn new(
        attr: &'a bindings::ib_qp_attr,
        mask: u32,
        kind: bindings::ib_qp_type,
        port: &NetDevice,
    ) -> Result<Self> {
        if mask & !bindings::IB_QP_ATTR_STANDARD_BITS != 0 {
            return Err(EOPNOTSUPP);
        }
        let address = (mask & bindings::IB_QP_AV != 0)
            // SAFETY: With this bit set, the core holds the source GID.
            .then(|| unsafe { AddressVector::from_raw(&attr.ah_attr, port) });
        Ok(Self {
            attr,
            mask,
            kind,
            address: address.transpose()?,
        })
    }

    fn has(&self, bit: u32) -> bool {
        self.mask & bit != 0
    }

    /// Returns whether the change sets the next PSN to send.
    pub fn sets_send_psn(&self) -> bool {
        self.has(bindings::IB_QP_SQ_PSN)
    }

    /// Returns whether the change sets the next PSN to receive.
    pub fn sets_receive_psn(&self) -> bool {
        self.has(bindings::IB_QP_RQ_PSN)
    }

    /// Returns the state after the change, if it may be made in `current`.
    pub fn next_state(&self, current: QpState) -> Result<QpState> {
        let next = match self.has(bindings::IB_QP_STATE) {
            true => QpState::from_raw(self.attr.qp_state)?,
            false => current,
        };
        let expected =
            !self.has(bindings::IB_QP_CUR_STATE) || self.attr.cur_qp_state == current as u32;
        // SAFETY: The states and the type, which index the core's table, are valid.
        let allowed = unsafe {
            bindings::ib_modify_qp_is_ok(current as u32, next as u32, self.kind, self.mask)
        };
        (expected && allowed).then_some(next).ok_or(EINVAL)
    }

    /// Returns `current` with the change made, or `EINVAL` if any part of it is invalid.
    pub fn applied_to(&self, current: &QpAttributes) -> Result<QpAttributes> {
        const MAX_24: u32 = 0xff_ffff;
        let (attr, mut new) = (self.attr, *current);
        new.state = self.next_state(current.state)?;
        if new.state == QpState::Reset {
            return Ok(QpAttributes::default());
        }

        // There is one port, one partition, and no alternate path to migrate to.
        if self.has(bindings::IB_QP_PORT) && attr.port_num != PORT
            || self.has(bindings::IB_QP_PKEY_INDEX) && attr.pkey_index != 0
            || self.has(bindings::IB_QP_ALT_PATH)
            || self.has(bindings::IB_QP_PATH_MIG_STATE)
                && attr.path_mig_state != bindings::IB_MIG_MIGRATED
        {
            return Err(EINVAL);
        }
        if self.has(bindings::IB_QP_ACCESS_FLAGS) {
            new.access = AccessFlags::from_raw(attr.qp_access_flags as u32);
            if u32::from(new.access) != attr.qp_access_flags as u32 & !bindings::IB_ACCESS_OPTIONAL
            {
                return Err(EOPNOTSUPP);
            }
        }
        if self.has(bindings::IB_QP_PATH_MTU) {
            new.mtu = mtu_from_raw(attr.path_mtu)?;
        }
        if new.state == QpState::SendQueueDrain && current.state != new.state {
            new.notify_drained =
                self.has(bindings::IB_QP_EN_SQD_ASYNC_NOTIFY) && attr.en_sqd_async_notify != 0;
        }
        new.address = self.address.or(current.address);
        self.set(bindings::IB_QP_QKEY, &mut new.qkey, attr.qkey, u32::MAX)?;
        self.set(
            bindings::IB_QP_DEST_QPN,
            &mut new.dest_qp,
            attr.dest_qp_num,
            MAX_24,
        )?;
        self.set(
            bindings::IB_QP_SQ_PSN,
            &mut new.send_psn,
            attr.sq_psn,
            MAX_24,
        )?;
        self.set(
            bindings::IB_QP_RQ_PSN,
            &mut new.receive_psn,
            attr.rq_psn,
            MAX_24,
        )?;
        self.set(bindings::IB_QP_TIMEOUT, &mut new.timeout, attr.timeout, 31)?;
        self.set(
            bindings::IB_QP_RETRY_CNT,
            &mut new.retry_count,
            attr.retry_cnt,
            7,
        )?;
        self.set(
            bindings::IB_QP_RNR_RETRY,
            &mut new.rnr_retry,
            attr.rnr_retry,
            7,
        )?;
        self.set(
            bindings::IB_QP_MIN_RNR_TIMER,
            &mut new.min_rnr_timer,
            attr.min_rnr_timer,
            31,
        )?;
        self.set(
            bindings::IB_QP_MAX_QP_RD_ATOMIC,
            &mut new.max_reads,
            attr.max_rd_atomic,
            u8::MAX,
        )?;
        self.set(
            bindings::IB_QP_MAX_DEST_RD_ATOMIC,
            &mut new.max_peer_reads,
            attr.max_dest_rd_atomic,
            u8::MAX,
        )?;
        Ok(new)
    }

    fn set<T: Ord>(&self, bit: u32, field: &mut T, value: T, max: T) -> Result {
        if self.has(bit) {
            *field = (value <= max).then_some(value).ok_or(EINVAL)?;
        }
        Ok(())
    }
}
