//! Links at a fixed address with glibc. Relocating the regex tables at each start would otherwise take
//! a fifth of the time of `gracestop run -- true`; docs/performance.md has the trade-off.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let has = |variable, text| std::env::var(variable).is_ok_and(|value| value.contains(text));
    if has("TARGET", "-linux-gnu") && !has("CARGO_CFG_TARGET_FEATURE", "crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
