//! Partition values in the names of folders.

/// Escapes what Hive does, and Paimon and Hudi after it.
pub fn escape_path(text: &str) -> String {
    let escape = |c: char| match c {
        '\x01'..='\x1f' | '\x7f' => format!("%{:02X}", c as u32),
        _ if "\"#%'*/:=?\\{}[]^".contains(c) => format!("%{:02X}", c as u32),
        _ => c.into(),
    };
    text.chars().map(escape).collect()
}
