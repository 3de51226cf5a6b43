fn main() {
    println!("cargo::rerun-if-changed=src/fletcher.c");
    let mut build = cc::Build::new();
    build.file("src/fletcher.c");
    callmon_build::instrument(&mut build).compile("fletcher");
}
