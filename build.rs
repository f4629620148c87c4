//! Links at a fixed address with glibc. Relocating the regex tables at each start would otherwise take
//! a fifth of the time of `gracestop run -- true`; docs/performance.md has the trade-off.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
