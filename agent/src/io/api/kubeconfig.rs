//! Reads kubeconfigs with kube, and corrects what kube would take otherwise than kubectl does.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fs};

use kube::Config;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};
use secrecy::{ExposeSecret, SecretString};

/// One context of a kubeconfig.
pub(super) struct Context {
    pub config: Config,
    /// The cluster's own. kube's `proxy_url` mixes it with `HTTPS_PROXY`, which follows other rules.
    pub proxy_url: Option<String>,
    /// Whether the token is a copy of its file's, which kube does not read again.
    pub has_copied_token: bool,
}

/// The files that `KUBECONFIG` lists.
pub(super) fn listed_paths() -> Vec<PathBuf> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect()
}

pub(super) fn is_missing(path: &Path) -> bool {
    fs::metadata(path).is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// The context `name`, or the current one, of these files merged.
pub(super) async fn load(paths: &[PathBuf], name: Option<String>) -> Result<Context, String> {
    let merge = |merged: Kubeconfig, path: &PathBuf| merged.merge(read(path)?);
    let kubeconfig = paths.iter().try_fold(Kubeconfig::default(), merge).map_err(describe)?;
    let name = name.or_else(|| kubeconfig.current_context.clone());
    let context = kubeconfig.contexts.iter().find(|context| Some(&context.name) == name.as_ref());
    let namespace = context.and_then(|context| context.context.as_ref()?.namespace.clone());
    let cluster = context.and_then(|context| Some(&context.context.as_ref()?.cluster));
    let cluster = kubeconfig.clusters.iter().find(|named| Some(&named.name) == cluster);
    let cluster = cluster.and_then(|named| named.cluster.clone()).unwrap_or_default();

    let options = KubeConfigOptions { context: name, ..KubeConfigOptions::default() };
    let mut kubeconfig = kubeconfig;
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster
            .server
            .iter_mut()
            .filter(|server| !server.contains("://"))
            .for_each(|server| server.insert_str(0, "http://"));
        // Never used. It keeps kube from failing on an `HTTPS_PROXY` that does not apply.
        cluster.proxy_url = Some("http://unused.invalid".to_owned());
    }
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(describe)?;
    config.default_namespace = namespace.unwrap_or_default();
    if cluster.server.is_some_and(|server| !server.contains("://")) {
        // kubectl takes such a server for plain HTTP, and keeps the credentials back.
        config.auth_info = AuthInfo::default();
    }
    let has_copied_token = settle_token(&mut config.auth_info)?;
    Ok(Context { config, proxy_url: cluster.proxy_url, has_copied_token })
}

/// To kubectl an empty field is an absent one, and tools that write kubeconfigs leave many.
fn read(path: &Path) -> Result<Kubeconfig, KubeconfigError> {
    let mut kubeconfig = Kubeconfig::read_from(path)?;
    let mut texts = vec![&mut kubeconfig.current_context, &mut kubeconfig.kind, &mut kubeconfig.api_version];
    let mut files = Vec::new();
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        texts.extend([&mut cluster.server, &mut cluster.proxy_url, &mut cluster.tls_server_name]);
        texts.push(&mut cluster.certificate_authority_data);
        files.push(&mut cluster.certificate_authority);
    }
    for context in kubeconfig.contexts.iter_mut().filter_map(|named| named.context.as_mut()) {
        texts.push(&mut context.namespace);
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        texts.extend([&mut user.username, &mut user.impersonate, &mut user.impersonate_uid]);
        texts.push(&mut user.client_certificate_data);
        files.extend([&mut user.token_file, &mut user.client_certificate, &mut user.client_key]);
        for secret in [&mut user.token, &mut user.client_key_data] {
            secret.take_if(|secret| secret.expose_secret().is_empty());
        }
    }
    texts.into_iter().for_each(|text| drop(text.take_if(|text| text.is_empty())));
    // kube has joined each of these to the kubeconfig's folder.
    files.into_iter().for_each(|file| drop(file.take_if(|file| Some(Path::new(file)) == path.parent())));
    Ok(kubeconfig)
}

/// A readable `tokenFile` wins over `token`, and spaces around a token are no part of it.
/// Says whether the file's token had to be copied for that.
fn settle_token(user: &mut AuthInfo) -> Result<bool, String> {
    let in_file = user.token_file.as_ref().and_then(|path| fs::read_to_string(path).ok());
    let is_padded = in_file.as_ref().is_some_and(|token| token.trim() != token);
    if let Some(token) = in_file {
        user.token = is_padded.then(|| token.into());
    }
    user.token = user.token.take().map(|token| SecretString::from(token.expose_secret().trim()));
    // kube would panic.
    if user.token.as_ref().is_some_and(|token| token.expose_secret().contains(char::is_control)) {
        return Err("the kubeconfig's token has a line end inside it; put it on one line".to_owned());
    }
    Ok(is_padded)
}

fn describe(error: KubeconfigError) -> String {
    match error {
        // Its message shows the lines around the fault, credentials included.
        KubeconfigError::Parse(_) => {
            "the kubeconfig does not parse; see whether kubectl can read it".to_owned()
        }
        other => format!("the kubeconfig cannot be used: {other}"),
    }
}
