// SPDX-License-Identifier: GPL-2.0-or-later
/* The page tables through which the device reaches regions and queues. */

#include <linux/vmalloc.h>

#include "qroce_compat.h"

#define QROCE_TABLE_ENTRIES BIT(QROCE_TABLE_SHIFT)

struct qroce_table {
	__le64 *entries;
	dma_addr_t dma;
	u32 size;
	u32 num_children; /* 0 in the last level */
	struct qroce_table *children[];
};

static struct qroce_table *qroce_table_alloc(struct qroce_dev *dev,
					     u32 num_entries, bool last_level)
{
	u32 num_children = last_level ? 0 : num_entries;
	struct qroce_table *table;

	table = kzalloc(struct_size(table, children, num_children), GFP_KERNEL);
	if (!table)
		return NULL;

	table->num_children = num_children;
	table->size = num_entries * sizeof(*table->entries);
	if (table->size <= QROCE_SMALL_TABLE_SIZE)
		table->entries = dma_pool_zalloc(dev->small_tables, GFP_KERNEL,
						 &table->dma);
	else
		table->entries = dma_alloc_coherent(&dev->pdev->dev,
						    table->size, &table->dma,
						    GFP_KERNEL);
	if (!table->entries) {
		kfree(table);
		return NULL;
	}
	return table;
}

static void qroce_table_free(struct qroce_dev *dev, struct qroce_table *table)
{
	if (!table)
		return;

	for (u32 i = 0; i < table->num_children; i++)
		qroce_table_free(dev, table->children[i]);

	if (table->size <= QROCE_SMALL_TABLE_SIZE)
		dma_pool_free(dev->small_tables, table->entries, table->dma);
	else
		dma_free_coherent(&dev->pdev->dev, table->size, table->entries,
				  table->dma);
	kfree(table);
}

/* Makes a map with room for @num_pages, none of them present. */
int qroce_map_init(struct qroce_dev *dev, struct qroce_map *map, u64 num_pages,
		   unsigned int page_shift, u32 offset)
{
	unsigned int levels = 1;

	while (num_pages > QROCE_TABLE_ENTRIES) {
		num_pages = DIV_ROUND_UP_ULL(num_pages, QROCE_TABLE_ENTRIES);
		levels++;
	}
	if (levels > QROCE_MAX_LEVELS)
		return -EINVAL;

	map->root = qroce_table_alloc(dev, num_pages, levels == 1);
	if (!map->root)
		return -ENOMEM;

	map->pages = (struct qroce_pages){
		.root = cpu_to_le64(map->root->dma),
		.offset = cpu_to_le32(offset),
		.levels = levels,
		.page_shift = page_shift,
	};
	return 0;
}

void qroce_map_cleanup(struct qroce_dev *dev, struct qroce_map *map)
{
	qroce_table_free(dev, map->root);
	map->root = NULL;
}

static u32 qroce_table_slot(u64 page, unsigned int level)
{
	return (page >> (level * QROCE_TABLE_SHIFT)) % QROCE_TABLE_ENTRIES;
}

/* Returns the entry of @page, or NULL if it has none yet. Takes no lock. */
__le64 *qroce_map_find(const struct qroce_map *map, u64 page)
{
	struct qroce_table *table = map->root;

	for (unsigned int level = map->pages.levels - 1; level; level--) {
		u32 slot = qroce_table_slot(page, level);

		/* Pairs with the release in qroce_map_grow(). */
		table = smp_load_acquire(&table->children[slot]);
		if (!table)
			return NULL;
	}
	return &table->entries[qroce_table_slot(page, 0)];
}

static int qroce_map_grow(struct qroce_dev *dev, struct qroce_map *map,
			  u64 page)
{
	struct qroce_table *table = map->root, *child;

	for (unsigned int level = map->pages.levels - 1; level; level--) {
		u32 slot = qroce_table_slot(page, level);

		child = table->children[slot];
		if (!child) {
			child = qroce_table_alloc(dev, QROCE_TABLE_ENTRIES,
						  level == 1);
			if (!child)
				return -ENOMEM;

			/* The device may be walking: it must see the zeroes. */
			dma_wmb();
			WRITE_ONCE(table->entries[slot],
				   qroce_pte(child->dma, true));
			/* Pairs with the acquire in qroce_map_find(). */
			smp_store_release(&table->children[slot], child);
		}
		table = child;
	}
	return 0;
}

/* Gives the pages from @first to @last an entry. Callers exclude each other. */
int qroce_map_reserve(struct qroce_dev *dev, struct qroce_map *map, u64 first,
		      u64 last)
{
	u64 page = round_down(first, QROCE_TABLE_ENTRIES);
	int err = 0;

	for (; page <= last && !err; page += QROCE_TABLE_ENTRIES)
		err = qroce_map_grow(dev, map, page);
	return err;
}

void qroce_map_contiguous(struct qroce_map *map, u64 address)
{
	*map = (struct qroce_map){ .pages.root = cpu_to_le64(address) };
}

static bool qroce_sgt_is_contiguous(struct sg_table *sgt)
{
	dma_addr_t next = sg_dma_address(sgt->sgl);
	struct scatterlist *sg;
	unsigned int i;

	for_each_sgtable_dma_sg(sgt, sg, i) {
		if (sg_dma_address(sg) != next)
			return false;
		next += sg_dma_len(sg);
	}
	return true;
}

/* Maps @length bytes that start @skip bytes into the first segment. */
static int qroce_map_sgt(struct qroce_dev *dev, struct qroce_map *map,
			 struct sg_table *sgt, u32 skip, u64 length,
			 unsigned long page_size, bool writable)
{
	dma_addr_t start = sg_dma_address(sgt->sgl) + skip;
	u32 offset = start & (page_size - 1);
	u64 num_pages = DIV_ROUND_UP_ULL(offset + length, page_size);
	struct ib_block_iter block;
	__le64 *entry = NULL;
	u64 page = 0;
	int err;

	if (qroce_sgt_is_contiguous(sgt)) {
		qroce_map_contiguous(map, start);
		return 0;
	}

	err = qroce_map_init(dev, map, num_pages, ilog2(page_size), offset);
	if (err)
		return err;

	err = qroce_map_reserve(dev, map, 0, num_pages - 1);
	if (err) {
		qroce_map_cleanup(dev, map);
		return err;
	}

	rdma_for_each_block(sgt->sgl, &block, sgt->nents, page_size) {
		if (!qroce_table_slot(page, 0))
			entry = qroce_map_find(map, page);
		*entry++ = qroce_pte(rdma_block_iter_dma_address(&block),
				     writable);
		if (++page == num_pages)
			break;
	}
	return 0;
}

int qroce_map_umem(struct qroce_dev *dev, struct qroce_map *map,
		   struct ib_umem *umem, u64 iova)
{
	unsigned long page_size =
		ib_umem_find_best_pgsz(umem, QROCE_PAGE_SIZES, iova);

	if (!page_size)
		return -EINVAL;

	return qroce_map_sgt(dev, map, &umem->sgt_append.sgt,
			     ib_umem_offset(umem), umem->length, page_size,
			     umem->writable);
}

static int qroce_buf_make_sgt(struct qroce_buf *buf, size_t size)
{
	unsigned int num_pages = size >> PAGE_SHIFT;
	struct page **pages;
	int err;

	pages = kvmalloc_array(num_pages, sizeof(*pages), GFP_KERNEL);
	if (!pages)
		return -ENOMEM;

	for (unsigned int i = 0; i < num_pages; i++)
		pages[i] = vmalloc_to_page(buf->cpu + i * PAGE_SIZE);

	err = sg_alloc_table_from_pages(&buf->sgt, pages, num_pages, 0, size,
					GFP_KERNEL);
	kvfree(pages);
	return err;
}

/* A kernel queue can be larger than the page allocator's largest block. */
static int qroce_buf_alloc(struct qroce_dev *dev, struct qroce_buf *buf,
			   struct qroce_geometry geometry)
{
	size_t size = PAGE_ALIGN(qroce_queue_size(geometry));
	int err;

	*buf = (struct qroce_buf){ .geometry = geometry };
	buf->cpu = vzalloc(size);
	if (!buf->cpu)
		return -ENOMEM;

	err = qroce_buf_make_sgt(buf, size);
	if (err)
		goto err_vfree;

	err = dma_map_sgtable(&dev->pdev->dev, &buf->sgt, DMA_BIDIRECTIONAL, 0);
	if (err)
		goto err_free_sgt;

	err = qroce_map_sgt(dev, &buf->map, &buf->sgt, 0, size, PAGE_SIZE,
			    true);
	if (err)
		goto err_unmap;

	return 0;

err_unmap:
	dma_unmap_sgtable(&dev->pdev->dev, &buf->sgt, DMA_BIDIRECTIONAL, 0);
err_free_sgt:
	sg_free_table(&buf->sgt);
err_vfree:
	vfree(buf->cpu);
	buf->cpu = NULL;
	return err;
}

static int qroce_buf_pin(struct qroce_dev *dev, struct qroce_buf *buf,
			 u64 address, struct qroce_geometry geometry)
{
	struct ib_umem *umem;
	int err;

	*buf = (struct qroce_buf){ .geometry = geometry };
	if (!PAGE_ALIGNED(address))
		return -EINVAL;

	umem = ib_umem_get_va(dev->ibdev, address, qroce_queue_size(geometry),
			      IB_ACCESS_LOCAL_WRITE);
	if (IS_ERR(umem))
		return PTR_ERR(umem);

	/* An iova of 0 picks a page size at which the queue has no offset. */
	err = qroce_map_umem(dev, &buf->map, umem, 0);
	if (err) {
		ib_umem_release(umem);
		return err;
	}
	buf->umem = umem;
	return 0;
}

/* Pins a process's queue at *@address, or allocates one if that is NULL. */
int qroce_buf_get(struct qroce_dev *dev, struct qroce_buf *buf,
		  struct qroce_geometry geometry, const u64 *address)
{
	if (address)
		return qroce_buf_pin(dev, buf, *address, geometry);
	return qroce_buf_alloc(dev, buf, geometry);
}

/* Also takes a buffer that is zeroed or freed, or whose set-up failed. */
void qroce_buf_free(struct qroce_dev *dev, struct qroce_buf *buf)
{
	qroce_map_cleanup(dev, &buf->map);
	ib_umem_release(buf->umem);
	if (buf->cpu) {
		dma_unmap_sgtable(&dev->pdev->dev, &buf->sgt, DMA_BIDIRECTIONAL,
				  0);
		sg_free_table(&buf->sgt);
		vfree(buf->cpu);
	}
	buf->umem = NULL;
	buf->cpu = NULL;
}

struct qroce_queue_desc qroce_buf_desc(const struct qroce_buf *buf)
{
	return (struct qroce_queue_desc){
		.pages = buf->map.pages,
		.entries = cpu_to_le32(buf->geometry.entries),
		.stride = cpu_to_le32(buf->geometry.stride),
	};
}
