// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use super::Pd;
use crate::{
    abi::response,
    device::Ferroce,
    queues::{Receives, SharedQueue},
    quota::Share,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{PostedWork, Producer, SrqAttributes, SrqHandle, UserData};
use sync::BhOff;

pub(crate) struct Srq {
    pub(super) queue: Arc<SharedQueue>,
    posting: Option<Producer<()>>,
    _share: Share,
}

impl rdma::SharedReceiveQueue<Ferroce> for Srq {
    fn new(
        ferroce: &Ferroce,
        pd: &Pd,
        mut size: SrqAttributes,
        handle: SrqHandle,
        user: Option<UserData<'_>>,
    ) -> Result<Self> {
        if size.entries == 0 {
            return Err(EINVAL);
        }
        size.segments = size.segments.max(1);
        let share = ferroce.quotas.srqs.take(1)?;
        let (receives, posting) = Receives::new(size.entries, size.segments, user.as_ref())?;
        if let Some((user, ring)) = user.zip(receives.ring()) {
            response::shared_queue(&user, ring)?;
        }
        let queue = Arc::pin_init(
            SharedQueue::new(pd.id, receives, size, handle),
            GFP_KERNEL_ACCOUNT,
        )?;
        Ok(Self {
            queue,
            posting,
            _share: share,
        })
    }

    fn modify(
        &self,
        entries: Option<u32>,
        limit: Option<u32>,
        user: Option<UserData<'_>>,
    ) -> Result {
        let mut resized = match (entries, user) {
            (None, _) => None,
            (Some(0), _) => return Err(EINVAL),
            (Some(_), None) => return Err(EOPNOTSUPP),
            (Some(entries), Some(user)) => {
                let (receives, _) = Receives::new(entries, self.queue.segments, Some(&user))?;
                response::resized_shared_queue(&user, receives.ring().ok_or(EINVAL)?)?;
                Some(receives)
            }
        };
        BhOff::with(|bh| self.queue.modify(resized.as_mut(), limit, bh))?
    }

    fn attributes(&self) -> Result<SrqAttributes> {
        BhOff::with(|bh| self.queue.attributes(bh))
    }

    fn post(&self, work: PostedWork<'_>) -> Result {
        self.posting.as_ref().ok_or(EINVAL)?.push(work, ())
    }
}
