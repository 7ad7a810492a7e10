// SPDX-License-Identifier: GPL-2.0

//! Posting work, in any context.

use crate::{
    datapath::{Qp, Stage},
    device::Ferroce,
    memory::{Grant, Key},
    queues::{Destination, Operands},
};
use kernel::{
    prelude::*,
    sync::barrier::{smp_mb, Full},
};
use rdma::{AddressHandle, MemoryRegion, PostedSend, PostedWork};
use sync::BhOff;

/// Queues a kernel consumer's send request.
///
/// Whether the operation suits the queue pair is left to the transport: to drain
/// one, the core posts a WRITE whatever its type, and waits for the flush.
pub(super) fn send(qp: &Qp, send: PostedSend<'_, Ferroce>) -> Result {
    if !qp.has_reached(Stage::Sending) {
        return Err(EINVAL);
    }
    let operands = match (send.address, &send.registration) {
        (Some(address), _) => Operands::Destination(Destination::Vector(*address.vector())),
        (_, Some(new)) if Key::with_variant(new.region.key(), new.key) != new.key => {
            return Err(EINVAL)
        }
        (_, Some(new)) => Operands::Register(Grant {
            key: new.key,
            access: new.access,
            iova: new.iova,
            length: new.length,
        }),
        (None, None) => Operands::None,
    };
    let entry = qp
        .rules
        .translate(&send.operands, send.work.length(), operands)
        .map_err(|_| EINVAL)?;
    qp.posting
        .as_ref()
        .ok_or(EINVAL)?
        .sends
        .push(send.work, entry)
}

/// Queues a kernel consumer's receive.
pub(super) fn receive(qp: &Qp, work: PostedWork<'_>) -> Result {
    let queue = qp
        .posting
        .as_ref()
        .and_then(|posting| posting.receives.as_ref());
    queue
        .filter(|_| qp.has_reached(Stage::Receiving))
        .ok_or(EINVAL)?
        .push(work, ())?;
    // Pairs with the exchange in `Run::finish`: we see the failure, or its flush sees us.
    smp_mb(Full);
    if qp.has_reached(Stage::Failed) {
        qp.defer();
    }
    Ok(())
}

pub(super) fn doorbell(qp: &Qp) -> Result {
    if qp.has_reached(Stage::Sending) {
        qp.ring_doorbell();
        return Ok(());
    }
    // A program's requests are in its ring already. Refused, they must not run later.
    BhOff::with(|bh| {
        let mut state = qp.state.lock(bh);
        if qp.has_reached(Stage::Sending) {
            qp.defer();
            return Ok(());
        }
        state.queues.send.clear();
        Err(EINVAL)
    })
    .unwrap_or(Err(EINVAL))
}
