//! Build script: makes the `vmd-java` executable stand in for `libjvm.so`, which the JDK's libraries import from.

fn main() {
    println!("cargo::rerun-if-changed=vmd/engine/launcher/link.rs");
    println!("cargo::rustc-link-arg-bin=vmd-java=-Wl,-soname,libjvm.so");
    for exported in ["JVM_*", "JNI_*", "jio_*", "VMD_POSTMORTEM"] {
        println!("cargo::rustc-link-arg-bin=vmd-java=-Wl,--export-dynamic-symbol={exported}");
    }
}
