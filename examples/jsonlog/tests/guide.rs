//! The guide's code is this crate's.

#[test]
fn the_guide_shows_all_of_the_source() {
    let blocks = include_str!("../../../docs/write-a-format.md").split("```rust\n").skip(1);
    let code: Vec<_> = blocks.filter_map(|block| block.split("```").next()).collect();
    assert_eq!(code[..code.len() - 1].join("\n"), include_str!("../src/lib.rs"));
}
