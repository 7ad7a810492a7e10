// SPDX-License-Identifier: GPL-2.0

//! Which queue pairs are attached to which multicast groups.

use crate::limits;
use core::net::Ipv6Addr;
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
};
use net::{Membership, NetDevice};
use sync::{BhOff, BhRwLock};

struct Group {
    _membership: Membership,
    /// Each queue pair's number, and how often it is attached.
    members: KVec<(u32, u32)>,
}

struct State {
    groups: RBTree<Ipv6Addr, Group>,
    count: u32,
}

#[pin_data]
pub(crate) struct Groups {
    #[pin]
    state: BhRwLock<State>,
}

impl Groups {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            state <- BhRwLock::new(State { groups: RBTree::new(), count: 0 }),
        })
    }

    pub(crate) fn attach(&self, netdev: &NetDevice, address: Ipv6Addr, qp: u32) -> Result {
        // Made outside the lock, and dropped outside it if the group exists.
        let mut spare = Some((
            RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?,
            Group {
                _membership: Membership::join(netdev, address.to_canonical())?,
                members: KVec::with_capacity(limits::GROUP_MEMBERS, GFP_KERNEL_ACCOUNT)?,
            },
        ));
        let attach = |state: &mut State| {
            if state.groups.get(&address).is_none() && state.count < limits::GROUPS {
                let (node, group) = spare.take().ok_or(ENOMEM)?;
                state.groups.insert(node.into_node(address, group));
                state.count = state.count.saturating_add(1);
            }
            let members = &mut state.groups.get_mut(&address).ok_or(ENOMEM)?.members;
            let full = members.len() >= limits::GROUP_MEMBERS;
            match members.iter_mut().find(|(number, _)| *number == qp) {
                Some((_, times)) => *times = times.checked_add(1).ok_or(ENOMEM)?,
                None if full => return Err(ENOMEM),
                None => members.push_within_capacity((qp, 1))?,
            }
            Ok(())
        };
        BhOff::with(|bh| self.state.write(bh, attach))?
    }

    pub(crate) fn detach(&self, address: Ipv6Addr, qp: u32) -> Result {
        let detach = |state: &mut State| {
            let members = &mut state.groups.get_mut(&address).ok_or(EINVAL)?.members;
            let (_, times) = members
                .iter_mut()
                .find(|(number, _)| *number == qp)
                .ok_or(EINVAL)?;
            *times = times.saturating_sub(1);
            members.retain(|(_, times)| *times != 0);
            if !members.is_empty() {
                return Ok(None);
            }
            state.count = state.count.saturating_sub(1);
            Ok(state.groups.remove(&address))
        };
        // Leaving the group sleeps, so it is dropped out here.
        BhOff::with(|bh| self.state.write(bh, detach))?.map(drop)
    }

    /// Returns the numbers of the queue pairs in a group.
    pub(crate) fn members(
        &self,
        address: Ipv6Addr,
        bh: &BhOff,
    ) -> impl Iterator<Item = u32> + Clone {
        let mut numbers = [0; limits::GROUP_MEMBERS];
        let count = self.state.read(bh, |state| {
            let members = state
                .groups
                .get(&address)
                .map_or(&[][..], |group| &group.members);
            numbers
                .iter_mut()
                .zip(members)
                .map(|(to, (number, _))| *to = *number)
                .count()
        });
        numbers.into_iter().take(count)
    }
}
