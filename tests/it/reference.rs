const PAGE: &str = include_str!("../../docs/configuration.md");

/// All of the page's TOML, which together is one valid file.
pub fn example() -> String {
    PAGE.split("```toml\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect()
}
