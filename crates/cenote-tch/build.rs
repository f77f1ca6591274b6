//! Compiles the C++ shim against the libtorch that `torch-sys` found.

use std::{env, path::PathBuf};

fn main() {
    println!("cargo::rerun-if-changed=src/shim.cpp");
    println!("cargo::rerun-if-env-changed=LIBTORCH_INCLUDE");
    println!("cargo::rerun-if-env-changed=LIBTORCH_CXX11_ABI");
    let Some(lib) = env::var_os("DEP_TCH_LIBTORCH_LIB").map(PathBuf::from) else {
        // `torch-sys` looks for no libtorch when it builds only its documentation.
        println!("cargo::warning=torch-sys names no libtorch, so cenote-tch cannot be linked");
        return;
    };
    let root = env::var_os("LIBTORCH_INCLUDE").map_or_else(|| lib.join(".."), PathBuf::from);
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .warnings(false)
        .include(root.join("include"))
        .define("_GLIBCXX_USE_CXX11_ABI", &*env::var("LIBTORCH_CXX11_ABI").unwrap_or("1".into()))
        .define("GLOG_USE_GLOG_EXPORT", None)
        .file("src/shim.cpp")
        .compile("cenote_tch_shim");

    // The rpath reaches only this crate's tests. Dependants get DEP_CENOTE_TCH_LIBTORCH_LIB.
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", lib.display());
    println!("cargo::metadata=libtorch_lib={}", lib.display());
}
