use std::{env, fs, io, path::Path};

/// The functions that an ordinary reply runs. docs/performance.md says how to renew the list.
const HOT_CODE: &str = "deploy/hot-code.txt";

fn main() -> io::Result<()> {
    // The migrations are embedded, and the compiler cannot notice a new file by itself.
    println!("cargo:rerun-if-changed=migrations");
    println!("cargo:rerun-if-changed={HOT_CODE}");
    let variable = |name| env::var(name).unwrap_or_default();
    // Not every linker reads such a script, so it is only for the one that rustc brings.
    let usual_linker = variable("TARGET") == "x86_64-unknown-linux-gnu"
        && variable("RUSTC_LINKER").is_empty()
        && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("PROFILE") == "release" && usual_linker {
        gather_hot_code(&Path::new(&variable("OUT_DIR")).join("hot-code.ld"))?;
    }
    Ok(())
}

/// The kernel maps code in blocks, so functions that are scattered keep most of the program in memory.
/// A name that no longer exists does no harm.
fn gather_hot_code(script: &Path) -> io::Result<()> {
    let names = fs::read_to_string(HOT_CODE)?;
    let sections: String = names.lines().map(|name| format!("*(.text.{name} .text.unlikely.{name})\n")).collect();
    fs::write(script, format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;\n"))?;
    println!("cargo:rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
