//! The names of each vendor's environment variables.

use crate::location::Scheme;

/// The variables for each setting. Where there are several, the first that is set wins.
#[derive(Default)]
pub(crate) struct Variables {
    pub endpoint: &'static [&'static str],
    pub region: &'static [&'static str],
    pub key: &'static [&'static str],
    pub secret: &'static [&'static str],
    pub token: &'static [&'static str],
}

impl Variables {
    pub fn of(vendor: Scheme) -> Self {
        match vendor {
            Scheme::S3 => Self {
                endpoint: &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"],
                region: &["AWS_REGION", "AWS_DEFAULT_REGION"],
                key: &["AWS_ACCESS_KEY_ID"],
                secret: &["AWS_SECRET_ACCESS_KEY"],
                token: &["AWS_SESSION_TOKEN"],
            },
            Scheme::Tos => Self {
                endpoint: &["TOS_ENDPOINT"],
                region: &["TOS_REGION"],
                key: &["TOS_ACCESS_KEY"],
                secret: &["TOS_SECRET_KEY"],
                token: &["TOS_SECURITY_TOKEN"],
            },
            Scheme::Obs => Self {
                endpoint: &["OBS_ENDPOINT"],
                region: &["OBS_REGION"],
                key: &["OBS_ACCESS_KEY_ID"],
                secret: &["OBS_SECRET_ACCESS_KEY"],
                token: &["OBS_SECURITY_TOKEN"],
            },
            Scheme::Gs => Self {
                endpoint: &["STORAGE_EMULATOR_HOST"],
                token: &["GOOGLE_OAUTH_ACCESS_TOKEN"],
                ..Self::default()
            },
            Scheme::Az => Self {
                endpoint: &["AZURE_STORAGE_ENDPOINT"],
                region: &[],
                key: &["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"],
                secret: &["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"],
                token: &["AZURE_STORAGE_SAS_TOKEN"],
            },
            Scheme::Hf => Self {
                endpoint: &["HF_ENDPOINT"],
                token: &["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"],
                ..Self::default()
            },
            Scheme::Http | Scheme::Https => Self::default(),
        }
    }
}

/// Names the usual places of `vendor`'s credentials, for messages.
pub(crate) fn key_variables(vendor: Scheme) -> String {
    let Variables { key: [key, ..], secret: [secret, ..], .. } = Variables::of(vendor) else {
        // Google is the only store that has no variables for keys.
        return "GOOGLE_APPLICATION_CREDENTIALS".into();
    };
    let or_profile = if vendor == Scheme::S3 { " or a profile in ~/.aws" } else { "" };
    format!("{key} and {secret}{or_profile}")
}
