use crate::Properties;

/// Hides the values of properties that look like credentials.
pub fn without_secrets(properties: &Properties) -> Properties {
    const COLUMN_KEYS: [&str; 3] = ["bucket-key", "primary-key", "upsert-key"];
    const MARKS: [&str; 8] = [
        "secret",
        "password",
        "passwd",
        "token",
        "credential",
        "access-key",
        "account.key",
        "private",
    ];
    let shown = |(key, value): (&String, &String)| {
        let (lower_key, has_login) = (
            key.to_lowercase(),
            value.contains("://") && (value.contains('@') || value.contains("password=")),
        );
        let is_secret = has_login
            || (lower_key.ends_with("key") && !COLUMN_KEYS.contains(&lower_key.as_str()))
            || MARKS.iter().any(|mark| lower_key.contains(mark));
        (key.clone(), if is_secret { "***".into() } else { value.clone() })
    };
    properties.iter().map(shown).collect()
}
