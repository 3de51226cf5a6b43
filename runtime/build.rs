fn main() {
    // Cargo passes `rustc-link-arg-cdylib` on to dependents, which would take our soname.
    // nodelete: timers and thread destructors point into the library until the process ends.
    // now: lazy binding inside a hook would destroy registers that are live there.
    println!("cargo::rustc-link-arg=-Wl,-soname,libcallmon.so.0,-z,nodelete,-z,now");
    // The bounds of the runtime's own sections are no part of its interface.
    println!("cargo::rustc-link-arg=-Wl,-z,start-stop-visibility=hidden");
    println!("cargo::rerun-if-changed=build.rs");
}
