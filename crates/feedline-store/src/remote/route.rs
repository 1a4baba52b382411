//! Works out where a bucket's requests go, from each vendor's endpoints, regions and addressing styles.

use feedline_core::{ErrorKind, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;

use super::settings::Variables;
use crate::location::{Origin, Scheme};
use crate::options::{OPTIONS, StorageOptions};
use crate::redact::without_secrets;

/// The characters that AWS's signatures percent-encode.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_KEYS: &AsciiSet = &ESCAPED.remove(b'/');
const TOS_DOMAINS: [&str; 4] = [".volces.com", ".ivolces.com", ".bytepluses.com", ".ibytepluses.com"];
const AWS_DOMAINS: [&str; 2] = [".amazonaws.com", ".amazonaws.com.cn"];
const OBS_DOMAINS: [&str; 2] = [".myhuaweicloud.com", ".myhuaweicloud.eu"];
/// Other stores that refuse a bucket in the path.
const VIRTUAL_DOMAINS: [&str; 2] = [".aliyuncs.com", ".myqcloud.com"];

pub(super) fn escape_key(key: &str) -> String {
    utf8_percent_encode(key, ESCAPED_IN_KEYS).to_string()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Route {
    /// The vendor whose rules apply. It differs from the URL's scheme if an `s3://` endpoint belongs to another vendor.
    pub vendor: Scheme,
    pub endpoint: Url,
    pub region: String,
    /// Whether the bucket's name goes in front of the host name instead of into the path.
    pub is_virtual: bool,
}

fn aws_endpoint(region: &str) -> String {
    format!("https://s3.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" })
}

fn is_host_label(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
}

impl Route {
    pub fn find(origin: &Origin, vendor: Scheme, options: &StorageOptions) -> Result<Self> {
        let wrong = |problem: String| ErrorKind::Argument.error(problem);
        let region = options.region.as_deref().map(str::trim);
        if let Some(region) = region.filter(|region| !is_host_label(region)) {
            return Err(wrong(format!("{region:?} is not a region. Write it like us-east-1")));
        }
        let variables = Variables::of(vendor);
        let text = match (options.endpoint_url.as_deref().map(str::trim), vendor, region) {
            (_, Scheme::Http | Scheme::Https, _) => format!("{origin:?}"),
            (Some(given), ..) if given.contains("://") => given.into(),
            (Some(given), ..) => format!("https://{given}"),
            (_, Scheme::S3, _) => aws_endpoint(region.unwrap_or("us-east-1")),
            (_, Scheme::Tos, Some(region)) => format!("https://tos-{region}.volces.com"),
            (_, Scheme::Obs, Some(region)) => format!("https://obs.{region}.myhuaweicloud.com"),
            (_, Scheme::Gs, _) => "https://storage.googleapis.com".into(),
            (_, Scheme::Hf, _) => "https://huggingface.co".into(),
            (_, Scheme::Az, _) => match options.key.as_deref().filter(|account| is_host_label(account)) {
                Some(account) => format!("https://{account}.blob.core.windows.net"),
                None => {
                    let variable = variables.key[0];
                    return Err(wrong(format!(
                        "the storage account is not known. Set {variable}, or \"account_name\" in {OPTIONS}"
                    )));
                }
            },
            _ => {
                let endpoint_variable = variables.endpoint[0];
                return Err(wrong(format!(
                    "the endpoint is not known. Set {endpoint_variable}, or \"endpoint_url\" or \"region\" in {OPTIONS}"
                )));
            }
        };
        let not_a_url = || {
            wrong(format!(
                "the endpoint {:?} is not a URL. Write it like http://host:9000",
                without_secrets(&text)
            ))
        };
        let endpoint =
            Url::parse(&without_secrets(&text)).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut route = Self {
            vendor,
            endpoint: endpoint.ok_or_else(not_a_url)?,
            region: "us-east-1".into(),
            is_virtual: false,
        };
        if !vendor.is_web() && !matches!(vendor, Scheme::Az | Scheme::Hf) {
            route.infer_from_host(&origin.name).ok_or_else(not_a_url)?;
        }
        route.region = region.map_or(route.region, Into::into);
        match options.addressing_style.as_deref() {
            None | Some("auto") => {}
            Some("path") => route.is_virtual = false,
            Some("virtual") => route.is_virtual = route.endpoint.domain().is_some(),
            Some(other) => {
                return Err(wrong(format!(
                    "addressing_style must be \"path\", \"virtual\" or \"auto\", not {other:?}"
                )));
            }
        }
        Ok(route)
    }

    /// Infers the vendor, the region and the addressing style from the endpoint's host name, unless that is an IP
    /// address.
    fn infer_from_host(&mut self, bucket: &str) -> Option<()> {
        let Some(given) = self.endpoint.domain().map(str::to_owned) else { return Some(()) };
        let within = |domains: &[&str]| domains.iter().any(|domain| given.ends_with(domain));
        let (is_tos, is_obs, is_aws) = (within(&TOS_DOMAINS), within(&OBS_DOMAINS), within(&AWS_DOMAINS));
        // The vendors' consoles show the endpoint with the bucket's name in front.
        let is_service = |host: &&str| {
            (is_tos || is_obs || is_aws)
                && ["tos-", "obs.", "s3."].iter().any(|start| host.starts_with(start))
        };
        let mut host =
            given.strip_prefix(&format!("{bucket}.")).filter(is_service).unwrap_or(&given).to_owned();
        let labels: Vec<_> = host.split('.').map(str::to_owned).collect();
        if let Some(region) = labels[0].strip_prefix("tos-").filter(|_| is_tos) {
            // Users give TOS's native endpoint, but its S3 protocol has a different one.
            self.region = region.trim_start_matches("s3-").into();
            host = format!("tos-s3-{}.{}", self.region, labels[1..].join("."));
        } else if (is_obs || is_aws)
            && labels.len() > 3
            && matches!(&labels[0][..], "obs" | "s3")
            && labels[1].contains('-')
        {
            self.region = labels[1].clone();
        }
        if is_tos {
            self.vendor = Scheme::Tos;
        } else if is_obs {
            self.vendor = Scheme::Obs;
        }
        // A bucket's name with a dot would not match the certificate of its virtual host.
        self.is_virtual = matches!(self.vendor, Scheme::Tos | Scheme::Obs)
            || within(&VIRTUAL_DOMAINS)
            || (is_aws && !bucket.contains('.'));
        self.endpoint.set_host(Some(&host)).ok()
    }

    pub fn is_within(&self, domains: &[&str]) -> bool {
        self.endpoint.domain().is_some_and(|host| domains.iter().any(|domain| host.ends_with(domain)))
    }

    /// Whether to offer a CRC with each upload. Amazon accepts one, and without TLS any store is worth asking.
    pub fn offers_crc(&self) -> bool {
        self.vendor == Scheme::S3 && (self.endpoint.scheme() == "http" || self.is_within(&AWS_DOMAINS))
    }

    /// This route, changed for a bucket that has reported that it is in `region`.
    ///
    /// The new host is derived from the current one and never taken from a redirect, so that credentials stay within
    /// the vendor's domain.
    pub fn in_region(&self, region: &str) -> Option<Self> {
        if !is_host_label(region) {
            return None;
        }
        let mut endpoint = self.endpoint.clone();
        let after_service = self.endpoint.domain().and_then(|host| host.strip_prefix("obs"));
        let obs_domain =
            after_service.and_then(|rest| match rest.strip_prefix(&format!(".{}.", self.region)) {
                Some(domain) => Some(domain),
                None => OBS_DOMAINS.contains(&rest).then(|| &rest[1..]),
            });
        if self.endpoint_text() == aws_endpoint(&self.region) {
            endpoint = aws_endpoint(region).parse().ok()?;
        } else if let Some(domain) = obs_domain {
            endpoint.set_host(Some(&format!("obs.{region}.{domain}"))).ok()?;
        }
        Some(Self { endpoint, region: region.into(), ..self.clone() })
    }

    pub fn endpoint_text(&self) -> &str {
        self.endpoint.as_str().trim_end_matches('/')
    }

    /// The URL of a request, or `None` if the parts make no valid one.
    pub fn url(&self, origin: &Origin, key: &str, query: &[(&str, String)]) -> Option<Url> {
        let (bucket, mut base) = (&origin.name, self.endpoint.clone());
        if origin.scheme.is_web() {
            return format!("{}://{}{bucket}/{key}{}", origin.scheme.name(), origin.login, origin.query)
                .parse()
                .ok();
        }
        let path = match key {
            _ if bucket.is_empty() => String::new(),
            _ if self.is_virtual => {
                base.set_host(Some(&format!("{bucket}.{}", self.endpoint.domain()?))).ok()?;
                escape_key(key)
            }
            "" => bucket.clone(),
            _ => format!("{bucket}/{}", escape_key(key)),
        };
        let query: Vec<_> = query
            .iter()
            .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED)))
            .collect();
        let separator = if query.is_empty() { "" } else { "?" };
        format!("{}/{path}{separator}{}", base.as_str().trim_end_matches('/'), query.join("&")).parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::location::Location;

    #[test]
    fn each_vendors_endpoint_forms_lead_to_its_s3_protocol() {
        let beijing = "https://b.tos-s3-cn-beijing.volces.com/k cn-beijing Tos";
        let north = "https://b.obs.cn-north-4.myhuaweicloud.com/k cn-north-4 Obs";
        for (url, endpoint, region, expected) in [
            ("tos://b/k", "tos-cn-beijing.volces.com", "", beijing),
            ("tos://b/k", "https://tos-s3-cn-beijing.volces.com/", "", beijing),
            ("tos://b/k", "b.tos-cn-beijing.volces.com", "", beijing),
            ("tos://b/k", "", "cn-beijing", beijing),
            ("s3://b/k", "tos-cn-beijing.volces.com", "", beijing),
            (
                "tos://b/k",
                "http://tos-cn-shanghai.ivolces.com",
                "",
                "http://b.tos-s3-cn-shanghai.ivolces.com/k cn-shanghai Tos",
            ),
            (
                "tos://b/k",
                "tos-ap-southeast-1.bytepluses.com",
                "",
                "https://b.tos-s3-ap-southeast-1.bytepluses.com/k ap-southeast-1 Tos",
            ),
            ("obs://b/k", "obs.cn-north-4.myhuaweicloud.com", "", north),
            ("obs://b/k", "", "cn-north-4", north),
            ("s3://b/k", "obs.cn-north-4.myhuaweicloud.com:443", "", north),
            ("obs://b/k", "http://127.0.0.1:9000", "", "http://127.0.0.1:9000/b/k us-east-1 Obs"),
            (
                "s3://b/a b+%#?名",
                "",
                "",
                "https://b.s3.us-east-1.amazonaws.com/a%20b%2B%25%23%3F%E5%90%8D us-east-1 S3",
            ),
            ("s3://b.c/k", "", "cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn/b.c/k cn-north-1 S3"),
            ("s3://b/k", "https://u:p@store.example/s3", "", "https://store.example/s3/b/k us-east-1 S3"),
            ("gs://b/k", "", "", "https://storage.googleapis.com/b/k us-east-1 Gs"),
            ("az://b/k", "", "", "https://me.blob.core.windows.net/b/k us-east-1 Az"),
        ] {
            let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
            let options = StorageOptions {
                endpoint_url: given(endpoint),
                region: given(region),
                key: given("me"),
                ..Default::default()
            };
            let Ok(Location::Remote { origin, key }) = Location::parse(url) else { panic!("{url}") };
            let route = Route::find(&origin, origin.scheme, &options).unwrap();
            assert_eq!(
                format!("{} {} {:?}", route.url(&origin, &key, &[]).unwrap(), route.region, route.vendor),
                expected
            );
        }
    }

    #[test]
    fn another_region_never_means_another_domain() {
        for (endpoint, moved) in [
            ("obs.cn-north-4.myhuaweicloud.com", "obs.cn-east-3.myhuaweicloud.com"),
            ("obs.myhuaweicloud.com", "obs.cn-east-3.myhuaweicloud.com"),
            ("obs.example.com", "obs.example.com"),
            ("obs.example.co.uk", "obs.example.co.uk"),
        ] {
            let options = StorageOptions { endpoint_url: Some(endpoint.into()), ..Default::default() };
            let route = Route::find(&Origin::default(), Scheme::Obs, &options).unwrap();
            assert_eq!(route.in_region("cn-east-3").unwrap().endpoint.domain(), Some(moved));
            assert_eq!(route.in_region("x.example.org/"), None);
        }
    }
}
