// SPDX-License-Identifier: GPL-2.0

//! The objects of the verbs interface: checking arguments, and building the datapath's state.

mod ah;
mod cq;
mod modify_qp;
mod mr;
mod mw;
mod pd;
mod post;
mod qp;
mod srq;

pub(crate) use ah::{Ah, UserAddress};
pub(crate) use cq::Cq;
pub(crate) use mr::Mr;
pub(crate) use mw::Mw;
pub(crate) use pd::Pd;
pub(crate) use qp::Qp;
pub(crate) use srq::Srq;
