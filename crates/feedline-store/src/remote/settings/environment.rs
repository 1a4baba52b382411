//! A snapshot of the environment variables.

use std::collections::HashMap;
use std::sync::Arc;

/// The variables as they were at one moment, so that later changes do not redirect a store. Blank ones are unset.
#[derive(Clone)]
pub(crate) struct Environment(Arc<HashMap<String, String>>);

impl From<HashMap<String, String>> for Environment {
    fn from(variables: HashMap<String, String>) -> Self {
        Self(Arc::new(variables))
    }
}

impl Environment {
    pub fn capture() -> Self {
        let pairs = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self(Arc::new(pairs.filter(|(_, value)| !value.trim().is_empty()).collect()))
    }

    #[cfg(test)]
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        Self(Arc::new(pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()))
    }

    pub fn all(&self) -> HashMap<String, String> {
        HashMap::clone(&self.0)
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    /// The value of the first of `names` that is set.
    pub fn first_of(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| self.get(name))
    }
}
