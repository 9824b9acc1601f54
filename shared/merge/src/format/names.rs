//! What a file's name says of the file: its format and, where it has none, whether it can be config at all.

use laminate_model::glob;

use super::Format;

/// The fixed names that programs give their files, in lower case. A pattern with a slash includes the file's folder.
///
/// A row only refines the extension: `.env.json` is JSON, and `application.json` is no file of Spring's.
const WELL_KNOWN: [(Format, &[&str]); 19] = [
    (Format::Spring, &["application.y*ml", "application-*.y*ml"]),
    (Format::SpringProperties, &["application.properties", "application-*.properties"]),
    (Format::Dotnet, &["appsettings*.json"]),
    (Format::Yaml, &["mongod.conf", "mongodb.conf", "mongos.conf", ".condarc", ".yamllint"]),
    (Format::Json, &[".dockerconfigjson", ".dockercfg"]),
    (Format::Jsonc, &["*.jsonc"]),
    (
        Format::Toml,
        &[
            "telegraf.conf",
            "telegraf.d/*.conf",
            "influxdb.conf",
            "kapacitor.conf",
            "containers.conf",
            "registries.conf",
            "crio.conf",
        ],
    ),
    (Format::Properties, &["zoo.cfg", "spark-defaults.conf", "keycloak.conf", "bookkeeper.conf"]),
    (Format::Env, &[".env.*", ".flaskenv"]),
    (
        Format::Ini,
        &["php-fpm.conf", "php-fpm.d/*.conf", "mysqlrouter.conf", "rclone.conf", "ceph.conf", ".npmrc"],
    ),
    (
        Format::Configparser,
        &["airflow.cfg", "ansible.cfg", "setup.cfg", "odoo.conf", "supervisord.conf", "pip.conf", ".pypirc"],
    ),
    (Format::Grafana, &["grafana.ini"]),
    (Format::Php, &["php.ini", "php.ini-*", ".user.ini"]),
    (
        Format::Mysql,
        &[
            "my.cnf",
            ".my.cnf",
            "my.ini",
            "my_custom.cnf",
            "*mysql*.cnf",
            "*mariadb*.cnf",
            "*galera.cnf",
            "??-server.cnf",
            "??-client.cnf",
            "*.d/*.cnf",
        ],
    ),
    (Format::Postgresql, &["postgresql.conf", "postgresql.*.conf"]),
    (
        Format::Redis,
        &["redis.conf", "redis-*.conf", "valkey.conf", "valkey-*.conf", "keydb.conf", "sentinel.conf"],
    ),
    (Format::Sshd, &["sshd_config", "sshd_config.d/*.conf"]),
    (Format::Rabbitmq, &["rabbitmq.conf"]),
    (Format::FluentBit, &["fluent-bit.conf", "fluentbit.conf", "td-agent-bit.conf", "custom_parsers.conf"]),
];

const KEYS_AND_CERTIFICATES: &str =
    "pem crt cer cert der key pub csr crl p7b p8 p12 pfx jks keystore truststore keytab gpg asc jwk jwks";
const WEB_ASSETS: &str = "html htm xhtml css js mjs svg webmanifest js.map css.map";
/// One line under such a name is a whole file, and not a single value.
const CONFIG_EXTENSIONS: &str = "conf cfg cnf cf config rc xml hcl tf tfvars hocon csv tsv list lst map rules rule acl \
    allow deny options opts vcl rego alloy river cue jsonnet libsonnet json5 jsonl ndjson edn exs ldif nginx vhost inc \
    lua py rb php groovy sh sql tmpl tpl template j2 erb dist bak args security bashrc htaccess htpasswd netrc pgpass envrc gitconfig";
const CONFIG_NAMES: &str = "caddyfile corefile procfile config ssh_config authorized_keys known_hosts hosts crontab \
    sudoers htpasswd enabled_plugins userlist.txt requirements.txt";

impl Format {
    /// The format of the file at `path`, unless a layer declares another.
    pub(crate) fn of(path: &str) -> Self {
        let (by_extension, path) = (Self::of_extension(path), path.to_ascii_lowercase());
        let is_named = |pattern: &&str| glob::matches(pattern, last_parts(&path, pattern.split('/').count()));
        let refines = |format: Self| by_extension == Self::Raw || by_extension == format.plain();
        let row =
            WELL_KNOWN.iter().find(|(format, patterns)| refines(*format) && patterns.iter().any(is_named));
        row.map_or(by_extension, |(format, _)| *format)
    }

    pub(crate) fn of_extension(path: &str) -> Self {
        let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
        match extension.to_ascii_lowercase().as_str() {
            "yaml" | "yml" => Self::Yaml,
            "json" => Self::Json,
            "toml" => Self::Toml,
            "properties" => Self::Properties,
            "env" => Self::Env,
            "ini" => Self::Ini,
            _ => Self::Raw,
        }
    }
}

/// Whether `content`, in a file that is not parsed, has no parts that an author could expect to be merged: it is binary
/// data, a key or a certificate, a web page or its asset, or a single value.
pub(crate) fn is_indivisible(path: &str, content: &[u8]) -> bool {
    let name = last_parts(path, 1).to_ascii_lowercase();
    let has_extension = |extensions: &str| {
        let ends_in = |extension: &str| name.strip_suffix(extension).is_some_and(|stem| stem.ends_with('.'));
        extensions.split_whitespace().any(ends_in)
    };
    let text = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content).trim_ascii();
    // Node's programs have their settings in scripts.
    let is_script_of_settings =
        has_extension("js mjs") && ["conf", "settings", "env."].iter().any(|word| name.contains(word));
    let is_asset = has_extension(WEB_ASSETS) && !is_script_of_settings || name == "robots.txt";
    let is_config = is_script_of_settings
        || has_extension(CONFIG_EXTENSIONS)
        || CONFIG_NAMES.split_whitespace().any(|known| known == name);
    let is_key = has_extension(KEYS_AND_CERTIFICATES) || text.starts_with(b"-----BEGIN ");
    let is_one_line = !text.iter().any(|byte| b"\r\n".contains(byte));
    is_binary(content) || is_key || is_asset || is_one_line && !is_config
}

/// Text in UTF-16 or Latin-1 is not binary, although it is not UTF-8 either.
fn is_binary(content: &[u8]) -> bool {
    let is_control = |byte: &u8| byte.is_ascii_control() && !b"\t\n\r\x0c\x1b".contains(byte);
    let is_wide_text = matches!(content, [0xff, 0xfe, _, 0, ..] | [0xfe, 0xff, 0, ..]);
    !is_wide_text && content.iter().any(is_control)
}

/// The file's name, with as many of its folders as make `count` parts.
fn last_parts(path: &str, count: usize) -> &str {
    let start = path.rmatch_indices('/').nth(count - 1).map_or(0, |(slash, _)| slash + 1);
    path.get(start..).unwrap_or(path)
}
