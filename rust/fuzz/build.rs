// SPDX-License-Identifier: GPL-2.0

//! Generates what the driver's decoder needs of the kernel. See `scripts/fuzz`.

use std::{env, fs, path::PathBuf, process::Command};

fn input(variable: &str) -> String {
    println!("cargo::rerun-if-env-changed={variable}");
    let path = env::var(variable).expect("run this through scripts/fuzz");
    println!("cargo::rerun-if-changed={path}");
    path
}

/// The `IB_*` numbers among the module's bindings, without their C types.
fn constants(bindings: &str) -> String {
    let constant = |statement: &str| {
        let (name, rest) = statement.split_once("pub const IB_")?.1.split_once(':')?;
        let value: u32 = rest.split_once('=')?.1.trim().parse().ok()?;
        Some(format!("pub const IB_{name}: u32 = {value};\n"))
    };
    bindings.split(';').filter_map(constant).collect()
}

fn main() {
    let out = PathBuf::from(env::var("OUT_DIR").unwrap());
    let bindings = fs::read_to_string(input("FERROCE_BINDINGS")).unwrap();
    let structures = Command::new("bindgen")
        .args(["/usr/include/rdma/rdma_user_rxe.h", "--no-layout-tests"])
        .args(["--allowlist-type", "rxe_(send_wqe|recv_wqe|sge)"])
        .output()
        .unwrap();
    assert!(structures.status.success(), "bindgen failed");
    let structures = String::from_utf8(structures.stdout).unwrap();
    fs::write(out.join("uapi.rs"), constants(&bindings) + &structures).unwrap();

    let flags = input("FERROCE_IMPL_FLAGS");
    let module = format!("#[path = {flags:?}] mod impl_flags;");
    fs::write(out.join("impl_flags.rs"), module).unwrap();
}
