// SPDX-License-Identifier: GPL-2.0

//! Address handles.

use super::Pd;
use crate::{abi::response, device::Ferroce};
use kernel::prelude::*;
use rdma::{AddressVector, UserData};
use sync::Owner;

/// What a program's work requests find under the number of an address handle.
pub(crate) struct UserAddress {
    pub(crate) pd: u64,
    pub(crate) vector: AddressVector,
}

pub(crate) enum Ah {
    User(Owner<UserAddress>),
    /// Copied into each request, so it is in no table and can go in any context.
    Kernel(AddressVector),
}

impl rdma::AddressHandle<Ferroce> for Ah {
    fn new(
        ferroce: &Ferroce,
        pd: &Pd,
        vector: AddressVector,
        user: Option<UserData<'_>>,
    ) -> Result<Self> {
        let Some(user) = user else {
            return Ok(Self::Kernel(vector));
        };
        let place = ferroce.device.addresses.reserve_next()?;
        response::address_handle(&user, place.number())?;
        place
            .publish(UserAddress { pd: pd.id, vector })
            .map(Self::User)
    }

    fn vector(&self) -> &AddressVector {
        match self {
            Self::User(address) => &address.vector,
            Self::Kernel(vector) => vector,
        }
    }
}
