//! Shortens start-up with glibc, which is most of what `gracestop run` adds to a short command.
//! docs/performance.md has the trade-off.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let has = |variable, text| std::env::var(variable).is_ok_and(|value| value.contains(text));
    if has("TARGET", "-linux-gnu") && !has("CARGO_CFG_TARGET_FEATURE", "crt-static") {
        // At a fixed address, the regex tables need no relocation.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // The unwinder is all that libgcc_s would be loaded for.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
