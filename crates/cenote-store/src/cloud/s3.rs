//! S3 and the stores that imitate it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, resolve_bucket_region};
use object_store::{ClientConfigKey, ObjectStore};

use super::aws_credentials::{AwsFiles, Refreshed};
use super::settings::{check_header, endpoint};
use super::transport::Transport;
use super::{Settings, bad_settings};
use crate::explain::Explainer;
use crate::location::{Bucket, invalid};
use crate::objects::Connect;

/// The settings with which `object_store` finds credentials by itself.
const CREDENTIALS: [Key; 9] = [
    Key::AccessKeyId,
    Key::SecretAccessKey,
    Key::Token,
    Key::WebIdentityTokenFile,
    Key::RoleArn,
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
    Key::ContainerAuthorizationTokenFile,
    Key::MetadataEndpoint,
];
const REGION_LOOKUP: Duration = Duration::from_secs(5);

pub(super) fn is_profile(key: &str) -> bool {
    ["profile", "aws_profile"].iter().any(|name| key.eq_ignore_ascii_case(name))
}

pub(super) fn open(
    bucket: &Bucket,
    given: &[(String, String)],
    transport: Transport,
) -> io::Result<(Box<dyn Connect>, Explainer)> {
    let profile = given.iter().rfind(|(key, _)| is_profile(key)).map(|(_, name)| name.clone());
    let mut settings =
        Settings::<Key>::read(Some("AWS_"), given.iter().filter(|(key, _)| !is_profile(key)))?;
    let secrets = settings.secrets(&[Key::SecretAccessKey, Key::Token]);
    settings.take_together(&[Key::Endpoint, Key::S3Endpoint]);
    settings.take_together(&[Key::Region, Key::DefaultRegion]);
    let has_credentials = settings.take_together(&CREDENTIALS);
    if has_credentials || profile.is_some() {
        settings.environment.retain(|(key, _)| *key != Key::SkipSignature);
    }
    settings.check(
        &[Key::Endpoint, Key::S3Endpoint],
        &[Key::AccessKeyId, Key::Token, Key::Region, Key::DefaultRegion],
    )?;
    let has = |key| settings.get(key).is_some();
    let complete = (has(Key::AccessKeyId) && has(Key::SecretAccessKey))
        || (has(Key::WebIdentityTokenFile) && has(Key::RoleArn))
        || (has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile))
        || has(Key::ContainerCredentialsRelativeUri)
        || has(Key::MetadataEndpoint);
    if has_credentials && !complete {
        return Err(invalid(
            "the settings hold only part of a credential; `access_key_id` goes with `secret_access_key`, \
             and `role_arn` with `web_identity_token_file`",
        ));
    }
    let credentials = "check the keys or AWS_PROFILE, and that they may read, write and list the bucket; \
                       for a public bucket set AWS_SKIP_SIGNATURE=true";
    let s3 = S3 {
        bucket: bucket.name.clone(),
        needs_credentials: !has_credentials && !settings.is_on(Key::SkipSignature),
        profile,
        settings,
        transport,
    };
    Ok((Box::new(s3), Explainer { credentials, secrets }))
}

struct S3 {
    bucket: String,
    settings: Settings<Key>,
    profile: Option<String>,
    needs_credentials: bool,
    transport: Transport,
}

#[async_trait]
impl Connect for S3 {
    async fn connect(&self) -> io::Result<Arc<dyn ObjectStore>> {
        let either = |first, second| {
            self.settings.get(first).or(self.settings.get(second)).map(str::to_owned)
        };
        let (mut region, mut url) =
            (either(Key::Region, Key::DefaultRegion), either(Key::S3Endpoint, Key::Endpoint));
        let files = AwsFiles::new(self.profile.clone());
        if region.is_none() {
            region = files.region().await;
        }
        if url.is_none() {
            url = files.endpoint().await?.map(|url| endpoint("endpoint_url", &url)).transpose()?;
        }
        let configured = region.clone();
        if region.is_none() && url.is_none() {
            region = self.ask_region().await;
        }

        let builder = AmazonS3Builder::new()
            .with_client_options(Transport::options())
            .with_retry(self.transport.retries())
            .with_http_connector(self.transport);
        let builder = self
            .settings
            .all()
            .fold(builder, |builder, (key, value)| builder.with_config(key, value));
        let mut builder = builder.with_bucket_name(&self.bucket);
        if let Some(region) = region {
            check_header("region", &region)?;
            endpoint("region", &format!("https://s3.{region}.amazonaws.com"))
                .map_err(|_| invalid("the region's name is malformed"))?;
            builder = builder.with_region(region);
        }
        if let Some(url) = url {
            builder = builder.with_endpoint(url);
        }
        if self.needs_credentials {
            builder = builder.with_credentials(Arc::new(Refreshed::new(files, configured)));
        }
        Ok(Arc::new(builder.build().map_err(bad_settings)?))
    }
}

impl S3 {
    /// If this fails, the request that follows says why.
    async fn ask_region(&self) -> Option<String> {
        let client_setting = |(key, value)| match key {
            Key::Client(key) => Some((key, value)),
            _ => None::<(ClientConfigKey, &str)>,
        };
        let options = self
            .settings
            .all()
            .filter_map(client_setting)
            .fold(Transport::options(), |options, (key, value)| options.with_config(key, value));
        resolve_bucket_region(&self.bucket, &options.with_timeout(REGION_LOOKUP)).await.ok()
    }
}
