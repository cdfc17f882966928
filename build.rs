fn main() {
    // The migrations are embedded, and the compiler cannot notice a new file by itself.
    println!("cargo:rerun-if-changed=migrations");
}
