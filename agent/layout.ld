/* Sets apart the code that an agent in a pod seldom or never runs. The kernel maps the neighbours of each
   page that is used, so code that lies among the agent's own is resident in every pod.
   A pattern that matches too much or too little costs memory, and nothing else. The first match counts. */
SECTIONS {
  /* The agent runs these whatever their names say: it builds every command's flags, and the compiler keeps
     one copy of equal generic functions, under any of their names. Each would bring 64 KiB in from below. */
  .text.everywhere : {
    *(.text.*clap_builder6derive*augment_args* .text.*value_parser*)
    *(.text.*drop_in_place* .text.*raw_vec* .text.*futures_util* .text.*5tokio*)
  }
  .text.elsewhere : {
    /* The commands, the publisher and the webhook. */
    *(.text.*laminate3cli* .text.*laminate_shared*preview* .text.*laminate_shared*manifest* .text.*clap_complete*)
    *(.text.*laminate9publisher* .text.*laminate_shared*publication*)
    *(.text.*laminate7webhook* .text.*laminate_shared*inject* .text.*laminate_shared*admission*)
    *(.text.*rcgen* .text.*yasna* .text.*6rustls6server* .text.*rustls..server*)
    /* What kube needs for a cloud provider's credentials. */
    *(.text.*regex* .text.*aho_corasick* .text.*jsonpath_rust* .text.*pest*)
    /* Error reports and backtraces. */
    *(.text.*annotate_snippets* .text.*gimli* .text.*addr2line* .text.*rustc_demangle* .text.*miniz_oxide*)
    /* What few agents meet: TOML, and the reader of kubeconfigs and merge options. */
    *(.text.*toml_edit* .text.*toml_parser*)
    *(.text.*serde_saphyr*)
  }
} INSERT AFTER .text;
