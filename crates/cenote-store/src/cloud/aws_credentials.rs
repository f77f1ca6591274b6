//! AWS credentials, region and endpoint from the places that AWS's own tools use.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::meta::region::ProvideRegion;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_types::sdk_config::SharedHttpClient;
use aws_types::service_config::ServiceConfigKey;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::settings::{check_header, variable};
use crate::explain::{Worded, chain};

/// Credentials are renewed this long before they expire, or at half their life if that is later.
const MARGIN: Duration = Duration::from_secs(5 * 60);
/// Those with no expiry are read again this often, for tools that rewrite `~/.aws/credentials`.
const REREAD: Duration = Duration::from_secs(5 * 60);
/// The pause after a failure, so that waiting requests do not each try again.
const PAUSE: Duration = Duration::from_secs(2);
/// Long enough for a `credential_process` that waits for a touch of a key.
const LOAD_LIMIT: Duration = Duration::from_secs(120);
const DEFAULT_REGION: &str = "us-east-1";

/// The environment, `~/.aws` and the roles of the machine, read afresh on every call.
pub(super) struct AwsFiles {
    profile: Option<String>,
    client: SharedHttpClient,
}

impl AwsFiles {
    pub(super) fn new(profile: Option<String>) -> Self {
        let client =
            aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring));
        Self { profile, client: client.build_https() }
    }

    /// Unlike AWS's chain this never asks the instance, which takes seconds where there is none.
    pub(super) async fn region(&self) -> Option<String> {
        let builder = self
            .profile
            .iter()
            .fold(ProfileFileRegionProvider::builder(), |builder, name| builder.profile_name(name));
        ProvideRegion::region(&builder.build()).await.map(|region| region.to_string())
    }

    pub(super) async fn endpoint(&self) -> io::Result<Option<String>> {
        let loader = aws_config::defaults(BehaviorVersion::latest())
            .http_client(self.client.clone())
            .region(DEFAULT_REGION)
            .no_credentials();
        let config = Box::pin(
            self.profile.iter().fold(loader, |loader, name| loader.profile_name(name)).load(),
        )
        .await;
        let key = ServiceConfigKey::builder()
            .service_id("S3")
            .env("AWS_ENDPOINT_URL")
            .profile("endpoint_url")
            .build()
            .map_err(io::Error::other)?;
        let for_s3 = config.service_config().and_then(|services| services.load_config(key));
        Ok(for_s3.or_else(|| config.endpoint_url().map(str::to_owned)))
    }

    async fn credentials(&self, region: Region) -> Result<Credentials, CredentialsError> {
        let config = ProviderConfig::without_region()
            .with_http_client(self.client.clone())
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_region(Some(region.clone()));
        match &self.profile {
            // A profile given by name wins over keys in the environment, as with `aws --profile`.
            Some(name) => {
                ProfileFileCredentialsProvider::builder()
                    .configure(&config)
                    .profile_name(name)
                    .build()
                    .provide_credentials()
                    .await
            }
            None => {
                DefaultCredentialsChain::builder()
                    .configure(config)
                    .region(region)
                    .build()
                    .await
                    .provide_credentials()
                    .await
            }
        }
    }
}

/// Credentials that are renewed before they expire.
pub(super) struct Refreshed {
    files: AwsFiles,
    region: Region,
    held: Mutex<Option<Held>>,
}

struct Held {
    credential: Result<Arc<AwsCredential>, Worded>,
    // Wall-clock times, because a monotonic clock stops while a laptop sleeps.
    expires: Option<SystemTime>,
    renew: SystemTime,
}

impl Refreshed {
    pub(super) fn new(files: AwsFiles, region: Option<String>) -> Self {
        Self {
            files,
            region: Region::new(region.unwrap_or_else(|| DEFAULT_REGION.into())),
            held: Mutex::new(None),
        }
    }

    async fn load(&self) -> Result<(AwsCredential, Option<SystemTime>), String> {
        let loading =
            tokio::time::timeout(LOAD_LIMIT, Box::pin(self.files.credentials(self.region.clone())));
        let loaded =
            loading.await.unwrap_or_else(|_| Err(CredentialsError::provider_timed_out(LOAD_LIMIT)));
        let loaded = loaded.map_err(|error| {
            describe(&error, self.files.profile.clone().or_else(|| variable("AWS_PROFILE")))
        })?;
        let credential = AwsCredential {
            key_id: loaded.access_key_id().trim().into(),
            secret_key: loaded.secret_access_key().trim().into(),
            token: loaded.session_token().map(|token| token.trim().into()),
        };
        check_header("aws_access_key_id", &credential.key_id)
            .and_then(|()| {
                check_header("aws_session_token", credential.token.as_deref().unwrap_or_default())
            })
            .map_err(|error| error.to_string())?;
        Ok((credential, loaded.expiry()))
    }
}

impl Held {
    fn next(
        old: Option<Self>,
        loaded: Result<(AwsCredential, Option<SystemTime>), String>,
        now: SystemTime,
    ) -> Self {
        match (loaded, old) {
            (Ok((credential, expires)), _) => {
                let life = expires.map(|expires| expires.duration_since(now).unwrap_or(2 * PAUSE));
                let renew = now + life.map_or(REREAD, |life| life - MARGIN.min(life / 2));
                Self { credential: Ok(Arc::new(credential)), expires, renew }
            }
            // A failed renewal does no harm while the old credentials last.
            (Err(_), Some(old))
                if old.credential.is_ok() && old.expires.is_none_or(|expires| now < expires) =>
            {
                let renew = now + 15 * PAUSE;
                Self { renew: old.expires.map_or(renew, |expires| expires.min(renew)), ..old }
            }
            (Err(cause), _) => Self {
                credential: Err(Worded(ErrorKind::PermissionDenied, cause)),
                expires: None,
                renew: now + PAUSE,
            },
        }
    }
}

#[async_trait]
impl CredentialProvider for Refreshed {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut slot = self.held.lock().await;
        let held = match &*slot {
            Some(held) if SystemTime::now() < held.renew => held,
            _ => {
                let loaded = self.load().await;
                let old = slot.take();
                slot.insert(Held::next(old, loaded, SystemTime::now()))
            }
        };
        held.credential
            .clone()
            .map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })
    }
}

impl std::fmt::Debug for Refreshed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Refreshed").finish_non_exhaustive()
    }
}

fn describe(error: &CredentialsError, profile: Option<String>) -> String {
    if matches!(error, CredentialsError::CredentialsNotLoaded(_)) {
        return match profile {
            Some(name) => format!(
                "the AWS profile `{name}` does not exist or holds no credentials; see `aws configure list-profiles`"
            ),
            None => "no AWS credentials were found; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and \
                     AWS_SECRET_ACCESS_KEY, or for a public bucket AWS_SKIP_SIGNATURE=true"
                .into(),
        };
    }
    let mut causes: Vec<String> =
        chain(error).map(ToString::to_string).filter(|cause| cause != &error.to_string()).collect();
    causes.dedup();
    let text = if causes.is_empty() { error.to_string() } else { causes.join(": ") };
    // What a `credential_process` printed may be a secret.
    match [". Stderr:", ", could not parse response"].iter().find_map(|mark| text.split_once(mark))
    {
        Some((before, _)) => {
            format!("the profile's `credential_process` failed ({before}); run it to see why")
        }
        None => format!("AWS credentials could not be loaded: {text}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    fn loaded_until(expires: u64) -> Held {
        let credential =
            AwsCredential { key_id: "id".into(), secret_key: "key".into(), token: None };
        Held::next(None, Ok((credential, Some(at(expires)))), at(0))
    }

    #[test]
    fn renewal_comes_before_expiry() {
        assert_eq!(loaded_until(3600).renew, at(3300));
        assert_eq!(loaded_until(60).renew, at(30));
    }

    #[test]
    fn a_failed_renewal_keeps_the_old_credentials_until_they_expire() {
        let kept = Held::next(Some(loaded_until(3600)), Err("down".into()), at(3590));
        assert!(kept.credential.is_ok());
        assert_eq!(kept.renew, at(3600));
        assert!(Held::next(Some(kept), Err("down".into()), at(3600)).credential.is_err());
    }
}
