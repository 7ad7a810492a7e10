// SPDX-License-Identifier: GPL-2.0

//! Work and completion queues, of programs and of kernel consumers alike.

mod completion;
mod receive;
mod request;
mod send;
mod shared;

pub(crate) use completion::{CompletionQueue, Id, Signal};
pub(crate) use receive::{ReceiveQueue, Receives};
pub(crate) use request::{Destination, Operands, SendEntry, SendRules};
pub(crate) use send::SendQueue;
pub(crate) use shared::SharedQueue;
