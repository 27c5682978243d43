// SPDX-License-Identifier: GPL-2.0-or-later

#include <linux/ethtool.h>

#include "qroce_compat.h"

static void qroce_get_drvinfo(struct net_device *netdev,
			      struct ethtool_drvinfo *info)
{
	struct qroce_dev *dev = qroce_netdev_owner(netdev);

	strscpy(info->driver, KBUILD_MODNAME, sizeof(info->driver));
	strscpy(info->bus_info, pci_name(dev->pdev), sizeof(info->bus_info));
	strscpy(info->fw_version, QROCE_FW_VERSION, sizeof(info->fw_version));
}

static int qroce_get_link_ksettings(struct net_device *netdev,
				    struct ethtool_link_ksettings *settings)
{
	struct qroce_dev *dev = qroce_netdev_owner(netdev);

	settings->base.speed = le32_to_cpu(dev->info.speed_mbps);
	settings->base.duplex = DUPLEX_FULL;
	settings->base.port = PORT_OTHER;
	settings->base.autoneg = AUTONEG_DISABLE;
	return 0;
}

static int qroce_get_sset_count(struct net_device *netdev, int set)
{
	return set == ETH_SS_STATS ? QROCE_NUM_COUNTERS : -EOPNOTSUPP;
}

static void qroce_get_strings(struct net_device *netdev, u32 set, u8 *names)
{
	for (int i = 0; i < QROCE_NUM_COUNTERS; i++)
		ethtool_puts(&names, qroce_counter_descs[i].name);
}

static void qroce_get_ethtool_stats(struct net_device *netdev,
				    struct ethtool_stats *stats, u64 *values)
{
	qroce_read_hw_counters(qroce_netdev_owner(netdev), values);
}

const struct ethtool_ops qroce_ethtool_ops = {
	.get_drvinfo = qroce_get_drvinfo,
	.get_link = ethtool_op_get_link,
	.get_link_ksettings = qroce_get_link_ksettings,
	.get_sset_count = qroce_get_sset_count,
	.get_strings = qroce_get_strings,
	.get_ethtool_stats = qroce_get_ethtool_stats,
	.get_ts_info = ethtool_op_get_ts_info,
};
