# Makes user data with `nodeup userdata`, which has to be on the PATH. A bad config fails the plan.

terraform {
  required_providers {
    external = { source = "hashicorp/external" }
  }
}

variable "configs" {
  description = "The config's layers: files and directories to embed, and URLs for the node to fetch"
  type        = list(string)
}

variable "set" {
  description = "Text for single keys, such as { \"cluster.apiServer\" = aws_lb.api.dns_name }"
  type        = map(string)
  default     = {}
  sensitive   = true
}

variable "set_files" {
  description = "Files with the text for single keys. Unlike `set`, these stay off the command line"
  type        = map(string)
  default     = {}
}

variable "conf_keys" {
  description = "Files with the minisign public keys that sign the layers"
  type        = list(string)
  default     = []
}

variable "bundle" {
  description = "The path of a bundle on the machine"
  type        = string
  default     = null
}

variable "agent_path" {
  description = "Where the machine's image has nodeup, in place of the URLs and hashes"
  type        = string
  default     = null
}

variable "agent_urls" {
  description = "Where a node gets nodeup. %p is its architecture"
  type        = list(string)
  default     = []
}

variable "agent_sha256" {
  description = "The binary's hash for each of amd64 and arm64 that you use"
  type        = map(string)
  default     = {}
}

variable "start_early" {
  description = "Start before cloud-init's last two stages"
  type        = bool
  default     = false
}

variable "format" {
  description = "cloud-init, ignition or shell"
  type        = string
  default     = "cloud-init"
}

variable "cloud" {
  description = "The cloud whose size limit applies"
  type        = string
  default     = null
}

data "external" "user_data" {
  program = concat(
    ["nodeup", "userdata", "--output=json", "--format=${var.format}"],
    var.cloud == null ? [] : ["--cloud=${var.cloud}"],
    [for config in var.configs : "--conf=${config}"],
    [for key, value in var.set : "--set=${key}=${value}"],
    [for key, file in var.set_files : "--set-file=${key}=${file}"],
    [for file in var.conf_keys : "--conf-key=${file}"],
    var.start_early ? ["--start-early"] : [],
    var.bundle == null ? [] : ["--bundle=${var.bundle}"],
    var.agent_path == null ? [] : ["--agent-path=${var.agent_path}"],
    [for url in var.agent_urls : "--agent-url=${url}"],
    [for architecture, hash in var.agent_sha256 : "--agent-sha256=${architecture}=${hash}"],
  )
}

output "user_data" {
  value     = data.external.user_data.result.userData
  sensitive = true
}

output "user_data_base64" {
  value     = data.external.user_data.result.userDataBase64
  sensitive = true
}
