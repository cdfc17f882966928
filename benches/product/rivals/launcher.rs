use std::path::{Path, PathBuf};

/// An executable that configures a bot from the `RIG_` variables, and then becomes it.
pub struct Launcher(pub PathBuf);

impl Launcher {
    /// By its path, or by its name in `benches/launchers`.
    pub fn find(name: &str) -> Self {
        let ours = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/launchers/{name}.sh"));
        let path = if name.contains('/') { name.into() } else { ours };
        assert!(path.is_file(), "RIVALS names {name:?}, but there is no {}", path.display());
        Self(path)
    }

    pub fn name(&self) -> String {
        self.0.file_stem().unwrap().display().to_string()
    }
}
